package io.github.checkpointd;

import io.github.checkpointd.internal.encoding.Originals;
import io.github.checkpointd.internal.encoding.Packing;
import io.github.checkpointd.internal.encoding.Previews;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import io.github.checkpointd.internal.session.Incoming;
import io.github.checkpointd.internal.session.Session;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.Condition;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.ListRequest;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.PutResponse;
import io.github.checkpointd.v1.Status;
import io.github.checkpointd.v1.ThreadChanges;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** A JVM runtime's checkpoints in the form that all runtimes share. */
record GraphCheckpoints(Client client, String runtime) {
  /**
   * The server releases only whole threads. A subgraph's history ends at a checkpoint with this.
   */
  private static final String RELEASED = "released";

  static boolean isEmpty(Stored stored) {
    return stored.checkpoint() == null || stored.checkpoint().containsRuntimeValues(RELEASED);
  }

  /** Whether an undo has gone back to before the first run. */
  static boolean isBlank(Checkpoint checkpoint) {
    return checkpoint.getRestored()
        && checkpoint.getValuesCount() + checkpoint.getNodesCount() + checkpoint.getNextCount()
            == 0;
  }

  static GetRequest.Builder request(Place place, String checkpointId) {
    return GetRequest.newBuilder()
        .setThreadId(place.threadId())
        .setNamespace(place.namespace())
        .setCheckpointId(checkpointId);
  }

  private static ListRequest.Builder history(Place place) {
    return ListRequest.newBuilder().setThreadId(place.threadId()).setNamespace(place.namespace());
  }

  boolean exist(Place place) {
    ListRequest one = history(place).setOmitState(true).setPageSize(1).build();
    return client.session.list(one).findAny().isPresent();
  }

  /** The node at which the latest run began. */
  Optional<String> lastEntry(Place place) {
    return client
        .session
        .list(history(place).setOmitState(true).build())
        .map(Stored::checkpoint)
        .filter(it -> it.getNodesList().contains(GraphSaver.ENTRY) && it.getNextCount() == 1)
        .map(it -> it.getNext(0))
        .findFirst();
  }

  List<GraphCheckpoint> list(Place place, int generation) {
    Map<String, Packing.Series> series = new HashMap<>();
    return client
        .session
        .list(history(place).setGeneration(generation).build())
        .takeWhile(stored -> !isEmpty(stored))
        .map(stored -> read(stored, null, series))
        .toList();
  }

  /** If a run is given, it goes on from this checkpoint. */
  GraphCheckpoint read(Stored stored, Run run) {
    return read(stored, run, new HashMap<>());
  }

  private GraphCheckpoint read(Stored stored, Run run, Map<String, Packing.Series> series) {
    Checkpoint checkpoint = stored.checkpoint();
    Map<String, Object> trees = stored.values().trees(checkpoint.getValuesMap(), series);
    Map<String, Object> state = client.codec.fromTrees(trees);
    if (run != null) {
      follow(run, checkpoint);
      trees.forEach((key, tree) -> run.originals.put(key, Originals.of(key, tree, client.codec)));
      run.keys.addAll(state.keySet());
    }
    // The names are copies, because a run is known by their identity.
    return new GraphCheckpoint(
        checkpoint.getId(),
        state,
        new String(node(checkpoint.getNodesList(), GraphSaver.START)),
        new String(node(checkpoint.getNextList(), GraphSaver.END)));
  }

  static void follow(Run run, Checkpoint checkpoint) {
    run.checkpointId = checkpoint.getId();
    run.isRestored = checkpoint.getRestored();
    if (Incoming.whole(checkpoint.getMetadata()) instanceof Map<?, ?> metadata
        && metadata.get("step") instanceof Number step) {
      run.step = step.longValue();
    }
  }

  private static String node(List<String> names, String none) {
    String joined = names.isEmpty() ? none : String.join(",", names);
    return joined.equals(GraphSaver.ENTRY) ? GraphSaver.START : joined;
  }

  void write(
      Run run, GraphCheckpoint saved, boolean isUpdate, boolean breaks, ThreadChanges changes) {
    PutRequest.Builder request = begin(run);
    request.setChanges(changes);
    Checkpoint.Builder checkpoint = request.getCheckpointBuilder().setId(saved.id());
    checkpoint.addNodes(saved.node().equals(GraphSaver.START) ? GraphSaver.ENTRY : saved.node());
    if (!saved.next().equals(GraphSaver.END)) {
      checkpoint.addNext(saved.next());
    }
    // The other pauses look like a running node, unless the graph has been described.
    if (breaks
        || saved.next().equals(GraphSaver.BEFORE_EDGE)
        || (isUpdate && checkpoint.getNextCount() > 0)) {
      checkpoint.setStatus(Status.STATUS_INTERRUPTED);
    }
    // LangGraph counts its steps on from these.
    Map<String, Object> metadata = new LinkedHashMap<>();
    metadata.put("source", isUpdate ? "update" : "loop");
    metadata.put("step", Math.toIntExact(run.step + 1));
    metadata.put("parents", Map.of());
    checkpoint.setMetadata(Session.whole(metadata));

    commit(run, request, saved.state());
    run.checkpointId = saved.id();
    run.step++;
    run.isRestored = false;
    run.owesClose = false;
    run.hasStepped = true;
    run.awaits(saved.next());
  }

  /** Deletes the thread of a run that has finished, unless somebody has written to it since. */
  void clear(Run run) {
    var unchanged =
        Condition.newBuilder()
            .setExpectedRevision(run.writer.revision())
            .setLeaseId(run.writer.leaseId);
    try {
      run.writer.peers.saving(
          () ->
              !run.writer.peers.isSuperseded(run.writer)
                  && client.deleteIf(run.place.threadId(), unchanged.build()));
    } catch (ConflictException | LeaseHeldException inUseAgain) {
      // The thread now belongs to a later run.
    } catch (HeldException held) {
      client.warnings.once("clearOnFinish leaves the threads that are on hold.");
    }
  }

  /** Returns the history that was released. */
  List<GraphCheckpoint> release(Run run) {
    if (run.place.isRoot()) {
      int generation = run.writer.write(when -> client.releaseIf(run.place.threadId(), when));
      return generation == 0 ? List.of() : list(run.place, generation);
    }
    List<GraphCheckpoint> history = list(run.place, 0);
    if (!history.isEmpty()) {
      PutRequest.Builder request = begin(run).setFollowHead(true);
      request.getCheckpointBuilder().putRuntimeValues(RELEASED, Session.whole(true));
      commit(run, request, Map.of());
    }
    return history;
  }

  private PutRequest.Builder begin(Run run) {
    PutRequest.Builder request = PutRequest.newBuilder().setThreadId(run.place.threadId());
    Checkpoint.Builder checkpoint = request.getCheckpointBuilder();
    checkpoint.setNamespace(run.place.namespace()).setParentId(run.checkpointId);
    checkpoint.setRuntime(runtime).setRunId(run.writer.runId);
    if (run.owner != null) {
      checkpoint.setOwner(run.owner);
    }
    return request;
  }

  private void commit(Run run, PutRequest.Builder request, Map<String, Object> state) {
    run.writer.write(
        when -> {
          Map<String, Object> trees = client.codec.toTrees(state);
          if (run.place.isRoot()) {
            Previews.of(trees).ifPresent(request.getCheckpointBuilder()::setPreview);
          }
          trees.replaceAll(
              (key, tree) ->
                  run.originals.get(key) == null ? tree : run.originals.get(key).restore(tree));
          PutResponse answer = client.session.put(request.setCondition(when).build(), trees);
          run.writer.observe(answer.getRevision());
          return answer;
        });
  }
}
