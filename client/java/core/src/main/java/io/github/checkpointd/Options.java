package io.github.checkpointd;

import io.github.checkpointd.internal.Times;
import io.github.checkpointd.v1.AnswerRequest;
import io.github.checkpointd.v1.Condition;
import io.github.checkpointd.v1.ForkRequest;
import io.github.checkpointd.v1.ForkScope;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.ListRequest;
import io.github.checkpointd.v1.ListThreadsRequest;
import io.github.checkpointd.v1.NextNodes;
import io.github.checkpointd.v1.PruneRequest;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.RestoreRequest;
import io.github.checkpointd.v1.UpdateThreadRequest;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The optional arguments of the calls of {@link Client}, and of a saver. A call hands them to a
 * lambda: {@code client.put(id, values, put -> put.expectedRevision(0))}.
 */
public final class Options {
  private Options() {}

  /** When a write is accepted. With nothing set, it always is, unless the thread is leased. */
  public static class When<T extends When<T>> {
    final Condition.Builder condition = Condition.newBuilder();

    When() {}

    /** Only if this is the thread's revision. 0 means that nothing is there yet. */
    public T expectedRevision(long revision) {
      condition.setExpectedRevision(revision);
      return self();
    }

    /** As the holder of this lease. */
    public T lease(Lease lease) {
      condition.setLeaseId(lease.id());
      return self();
    }

    @SuppressWarnings("unchecked")
    private T self() {
      return (T) this;
    }
  }

  /** The options of delete, release and undo. */
  public static final class Write extends When<Write> {
    Write() {}
  }

  /** The options of put. */
  public static final class Put extends When<Put> {
    final PutRequest.Builder request = PutRequest.newBuilder().setFollowHead(true);
    final Changes changes = new Changes();
    Map<String, ?> metadata = Map.of();

    Put() {}

    /** Values that list can filter by. */
    public Put metadata(Map<String, ?> metadata) {
      this.metadata = metadata;
      return this;
    }

    /** The nodes that a graph would run next. */
    public Put next(String... nodes) {
      request.getCheckpointBuilder().addAllNext(List.of(nodes));
      return this;
    }

    public Put status(Status status) {
      request.getCheckpointBuilder().setStatus(status.toProto());
      return this;
    }

    /** Branch from this checkpoint rather than follow the latest. */
    public Put parentId(String id) {
      request.getCheckpointBuilder().setParentId(id);
      return this;
    }

    /** Labels to add to the thread. */
    public Put labels(Map<String, String> labels) {
      changes.labels(labels);
      return this;
    }

    /** As {@link Changes#ttl}. */
    public Put ttl(Duration ttl) {
      changes.ttl(ttl);
      return this;
    }

    /** As {@link Changes#keepLast}. */
    public Put keepLast(int count) {
      changes.keepLast(count);
      return this;
    }
  }

  /** The options of restore. */
  public static final class Restore extends When<Restore> {
    final RestoreRequest.Builder request = RestoreRequest.newBuilder();
    Map<String, ?> values = Map.of();

    Restore() {}

    /** Values that replace the checkpoint's under these keys. No reducer runs. */
    public Restore values(Map<String, ?> values) {
      this.values = Objects.requireNonNull(values, "values");
      return this;
    }

    /** The nodes that come next, in place of the checkpoint's. With none, the run has ended. */
    public Restore next(String... nodes) {
      request.setNext(NextNodes.newBuilder().addAllNodes(List.of(nodes)));
      return this;
    }
  }

  /** The options of answer. */
  public static final class Answer {
    final AnswerRequest.Builder request = AnswerRequest.newBuilder();

    Answer() {}

    /** Only if the thread is still at the revision at which the question was shown. */
    public Answer expectedRevision(long revision) {
      request.setExpectedRevision(revision);
      return this;
    }

    /** Who answers. Unless set, it is the name of the client's token. */
    public Answer by(String name) {
      request.setBy(name);
      return this;
    }
  }

  /** The options of get. */
  public static final class Get {
    final GetRequest.Builder request = GetRequest.newBuilder();

    Get() {}

    /** This checkpoint rather than the latest. */
    public Get checkpointId(String id) {
      request.setCheckpointId(id);
      return this;
    }

    /** Reads the subgraph that has this namespace. */
    public Get namespace(String namespace) {
      request.setNamespace(namespace);
      return this;
    }

    /** A released generation: its number, or -1 for the last one released. */
    public Get generation(int generation) {
      request.setGeneration(generation);
      return this;
    }
  }

  /** The options of list. */
  public static final class History {
    final ListRequest.Builder request = ListRequest.newBuilder().setNamespace("");
    Map<String, ?> filter;

    History() {}

    /** As {@link Get#namespace}. */
    public History namespace(String namespace) {
      request.setNamespace(namespace);
      return this;
    }

    public History allNamespaces() {
      request.clearNamespace();
      return this;
    }

    /** As {@link Get#generation}. */
    public History generation(int generation) {
      request.setGeneration(generation);
      return this;
    }

    /** Only those committed before this checkpoint. */
    public History before(String checkpointId) {
      request.setBeforeId(checkpointId);
      return this;
    }

    /** Only those whose metadata has these entries. */
    public History filter(Map<String, ?> metadata) {
      filter = metadata;
      return this;
    }

    /** Leave the values out. */
    public History omitState() {
      request.setOmitState(true);
      return this;
    }
  }

  /** The options of fork. */
  public static final class Fork {
    final ForkRequest.Builder request = ForkRequest.newBuilder();

    Fork() {}

    /** From this checkpoint rather than the latest. */
    public Fork checkpointId(String id) {
      request.setCheckpointId(id);
      return this;
    }

    /** As {@link Get#generation}. */
    public Fork generation(int generation) {
      request.setGeneration(generation);
      return this;
    }

    /** Take only what the checkpoint needs, and not its history. */
    public Fork minimal() {
      request.setScope(ForkScope.FORK_SCOPE_MINIMAL);
      return this;
    }

    /** Take every branch. */
    public Fork wholeThread() {
      request.setScope(ForkScope.FORK_SCOPE_THREAD);
      return this;
    }

    /** Adds labels to those that the fork inherits. */
    public Fork labels(Map<String, String> labels) {
      request.getChangesBuilder().putAllLabels(labels);
      return this;
    }
  }

  /** The options of listThreads, watchThreads and deleteThreads. A thread must match them all. */
  public static final class Threads {
    final ListThreadsRequest.Builder request = ListThreadsRequest.newBuilder();

    Threads() {}

    public Threads labels(Map<String, String> labels) {
      request.putAllLabels(labels);
      return this;
    }

    public Threads status(Status status) {
      request.setStatus(status.toProto());
      return this;
    }

    /** This node is among those that come next. */
    public Threads next(String node) {
      if (node.isEmpty()) {
        throw new InvalidArgumentException("The name of the next node is empty.");
      }
      request.setNext(node);
      return this;
    }

    /** Goes on after the row that had this cursor, in a listing with the same conditions. */
    public Threads after(String cursor) {
      if (cursor.isEmpty()) {
        throw new InvalidArgumentException(
            "The cursor is empty. Only the rows of listThreads have one, and that needs a newer server than 0.1.0.");
      }
      request.setPageToken(cursor);
      return this;
    }

    /** Its last write was at least this long ago. */
    public Threads idleFor(Duration time) {
      request.setIdleFor(Times.toProto(time));
      return this;
    }
  }

  /** The options of updateThread. */
  public static final class Changes {
    final UpdateThreadRequest.Builder request = UpdateThreadRequest.newBuilder();

    Changes() {}

    /** Labels to add or replace. */
    public Changes labels(Map<String, String> labels) {
      request.getChangesBuilder().putAllLabels(labels);
      return this;
    }

    public Changes removeLabels(String... keys) {
      request.addAllRemoveLabels(List.of(keys));
      return this;
    }

    /** How long the thread lives after each write. Zero exempts it from expiry. */
    public Changes ttl(Duration ttl) {
      request.getChangesBuilder().getRetentionBuilder().setTtl(Times.toProto(ttl));
      return this;
    }

    /** How many checkpoints to keep in each namespace. Zero keeps all. */
    public Changes keepLast(int count) {
      if (count < 0) {
        throw new InvalidArgumentException("keepLast cannot be negative. 0 keeps all.");
      }
      request.getChangesBuilder().getRetentionBuilder().setKeepLast(count);
      return this;
    }

    /** Go back to the server's defaults. */
    public Changes resetRetention() {
      request.setResetRetention(true);
      return this;
    }
  }

  /** The options of prune. Set one of keepLast, runIds and released. */
  public static final class Prune extends When<Prune> {
    final PruneRequest.Builder request = PruneRequest.newBuilder();

    Prune() {}

    /** Keep the latest so many checkpoints of each namespace. */
    public Prune keepLast(int count) {
      request.setKeepLast(count);
      return this;
    }

    /** Remove what these runs wrote. */
    public Prune runIds(String... ids) {
      request.addAllRunIds(List.of(ids));
      return this;
    }

    /** Remove all released generations. */
    public Prune released() {
      request.setReleased(true);
      return this;
    }

    /** Counts what would be removed, and removes nothing. */
    public Prune dryRun() {
      request.setValidateOnly(true);
      return this;
    }
  }

  /** The options of a saver. */
  public static final class Saver {
    final Changes changes = new Changes();
    OnConflict onConflict = OnConflict.ERROR;
    boolean clearsOnFinish;
    boolean branchesById;
    List<String> fixedLabels = List.of();

    Saver() {}

    /** {@link OnConflict#ERROR} unless set. */
    public Saver onConflict(OnConflict onConflict) {
      this.onConflict = Objects.requireNonNull(onConflict, "onConflict");
      return this;
    }

    /** Deletes a thread when a run reaches its end, unless something was written since. */
    public Saver clearOnFinish(boolean clear) {
      this.clearsOnFinish = clear;
      return this;
    }

    /**
     * The names of labels that keep the first value that a run gives them, such as a thread's
     * owner. A run gives one in its config's metadata: under its name, or among the labels there.
     */
    public Saver fixedLabels(String... names) {
      this.fixedLabels = List.of(names);
      return this;
    }

    /**
     * A run with a new thread id and a checkpoint id of another thread forks that thread, and goes
     * on from there. The other thread must have the same fixed labels as the run.
     */
    public Saver branchById(boolean branch) {
      this.branchesById = branch;
      return this;
    }

    /** As {@link Changes#ttl}, for each thread that it saves to. */
    public Saver ttl(Duration ttl) {
      changes.ttl(ttl);
      return this;
    }

    /** As {@link Changes#keepLast}, for each thread that it saves to. */
    public Saver keepLast(int count) {
      changes.keepLast(count);
      return this;
    }
  }

  /** The options of lease. */
  public static final class Hold {
    Duration ttl = Duration.ofSeconds(30);
    Duration waitFor = Duration.ZERO;
    String holder = "";
    Runnable onLost = () -> {};

    Hold() {}

    /** How long the lease outlives a holder that died: 30 seconds unless set. */
    public Hold ttl(Duration ttl) {
      this.ttl = ttl;
      return this;
    }

    /** How long to wait for another holder. Unless set, the call is refused at once. */
    public Hold waitFor(Duration time) {
      this.waitFor = time;
      return this;
    }

    /**
     * Runs once, on a background thread, when the lease has passed on or a whole ttl has gone by
     * without a renewal. Stop the work there, because another holder may have the thread.
     */
    public Hold onLost(Runnable action) {
      this.onLost = Objects.requireNonNull(action, "action");
      return this;
    }

    /** A name that those who are refused get to see. */
    public Hold holder(String name) {
      this.holder = name;
      return this;
    }
  }
}
