package io.github.checkpointd;

import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Condition;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/** A run and its subgraphs, as the server sees them: one writer of one thread. */
final class Writer {
  /** When a writer's saves are refused. */
  enum Check {
    /** Never, so that they become a branch. */
    NONE,
    /** When another has written since it loaded. */
    REVISION,
    /** Then, and also while another has a claim. */
    CLAIM
  }

  final String runId = newRunId();
  final String id;
  final Peers peers;

  /** Its number among the loads of its peers. */
  final long load;

  final Optional<BlockingCall> call;
  final String leaseId;

  /** Whether it runs inside a node of another run on the same thread. */
  final boolean isNested;

  private final Client client;
  private final Check check;
  private final AtomicLong revision;
  private volatile long loadedRevision;
  private volatile boolean saved;
  private volatile RuntimeException failure;

  /** A run inside a node writes under the id of the enclosing run, which can then go on. */
  Writer(
      Client client,
      Peers peers,
      Optional<Writer> enclosing,
      Optional<BlockingCall> call,
      Check check,
      long loadedRevision,
      String leaseId) {
    this.client = client;
    this.peers = peers;
    this.id = enclosing.map(outer -> outer.id).orElseGet(Connection::randomId);
    this.load = enclosing.map(outer -> outer.load).orElseGet(peers::nextLoad);
    this.isNested = enclosing.isPresent();
    this.call = call;
    this.check = check;
    this.loadedRevision = loadedRevision;
    this.revision = enclosing.map(outer -> outer.revision).orElse(new AtomicLong(loadedRevision));
    this.leaseId = leaseId;
  }

  /** The version and the mark tell every saver that no caller chose this id. */
  private static String newRunId() {
    var id = new StringBuilder(Connection.randomId());
    return id.replace(14, 15, "8").replace(24, 28, "c4ec").toString();
  }

  boolean hasSaved() {
    return saved;
  }

  /** Whether a blocking call still waits for the run. */
  boolean isAwaited() {
    return call.filter(it -> it.state() != BlockingCall.State.RETURNED).isPresent();
  }

  /** The highest revision that it has loaded or been answered with. */
  long revision() {
    return revision.get();
  }

  void observe(long seen) {
    revision.accumulateAndGet(seen, Math::max);
  }

  /** Makes this writer count as no fresher than another. */
  void ageTo(Writer other) {
    loadedRevision = Math.min(loadedRevision, other.loadedRevision);
  }

  /** Once a write has failed, all later ones fail, so that the history never skips a step. */
  <T> T write(Function<Condition, T> write) {
    if (failure != null) {
      throw failure;
    }
    try {
      return check == Check.CLAIM
          ? Claim.awaitingRelease(loadedRevision, () -> attempt(write))
          : attempt(write);
    } catch (RuntimeException error) {
      RuntimeException shown = error instanceof ConflictException lost ? explain(lost) : error;
      failure = shown;
      if (error instanceof DataLossException) {
        client.session.forget(peers.threadId);
      }
      peers.claim().ifPresent(claim -> claim.failed(this));
      throw shown;
    }
  }

  private <T> T attempt(Function<Condition, T> write) {
    return peers.saving(
        () -> {
          if (check != Check.NONE && peers.isSuperseded(this)) {
            throw superseded();
          }
          T answer = write.apply(condition());
          saved = true;
          return answer;
        });
  }

  private Condition condition() {
    Condition.Builder condition = Condition.newBuilder().setLeaseId(leaseId);
    condition.setMinRevision(revision()).setRespectClaim(check == Check.CLAIM);
    if (check != Check.NONE) {
      condition.setWriterId(id);
      if (!saved) {
        condition.setExpectedRevision(loadedRevision);
      }
    }
    return condition.build();
  }

  private ConflictException superseded() {
    Optional<ThreadInfo> thread = client.getThread(peers.threadId);
    return new ConflictException(
        "a newer run of this saver has taken the thread over",
        thread.map(ThreadInfo::revision).orElse(0L),
        thread.map(ThreadInfo::headId).orElse(""),
        saved);
  }

  private ConflictException explain(ConflictException conflict) {
    String remedy =
        peers.threadId.equals(Place.DEFAULT)
            ? "All runs without a thread id share this thread. Give each its own id."
            : "Another run or an update has overlapped this one. Load the thread again, or take a lease to make callers wait. If a node runs a graph on another Java thread or with another saver, give that graph its own thread id.";
    return new ConflictException(
        "A save to the thread %s was refused: %s. %s %s"
            .formatted(
                Warnings.quote(peers.threadId),
                conflict.getMessage().replaceFirst("\\.$", ""),
                saved ? "This run's earlier steps are kept." : "This run stored nothing.",
                remedy),
        conflict.revision(),
        conflict.headId(),
        saved);
  }
}
