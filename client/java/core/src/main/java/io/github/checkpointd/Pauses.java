package io.github.checkpointd;

import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.session.Session;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Condition;
import io.github.checkpointd.v1.ListThreadsRequest;
import io.github.checkpointd.v1.PutWritesRequest;
import io.github.checkpointd.v1.TaskWrites;
import java.util.Optional;

/** Opens and closes a thread's interrupt without a new checkpoint. A breakpoint's value is null. */
record Pauses(Client client, String runtime) {
  private static final String TASK = "pause";

  /** The pause of a subgraph is declared on the root graph's checkpoint. */
  void open(Run run, Object value) {
    String node = run.place.isRoot() ? run.node : run.place.namespace().split("\\|")[0];
    write(run, asking(node, value));
  }

  /** For a run that has returned. The same question again keeps its answer. */
  void open(String threadId, String leaseId, Object value) {
    var request = ListThreadsRequest.newBuilder().setThreadId(threadId);
    var row =
        client
            .rows(request.setWithInterrupts(client.session.isUpgraded()))
            .findFirst()
            .filter(it -> !it.getHeadId().isEmpty())
            .orElseThrow(
                () ->
                    new NotFoundException(
                        "The thread %s has no checkpoint to pause at. Pass the config of the run."
                            .formatted(Warnings.quote(threadId))));
    TaskWrites.Builder task = asking(row.getNextCount() > 0 ? row.getNext(0) : "", value);
    Object asked = InterruptRecord.of(task.getInterrupts(0), client.codec).value();
    if (row.getInterruptsList().stream()
        .map(open -> Optional.ofNullable(InterruptRecord.of(open, client.codec).value()))
        .noneMatch(Optional.ofNullable(asked)::equals)) {
      var when = Condition.newBuilder().setExpectedRevision(row.getRevision()).setLeaseId(leaseId);
      send(threadId, task.setCheckpointId(row.getHeadId()), when.build());
    }
  }

  boolean isOpen(Run run) {
    return client
        .getThread(run.place.threadId())
        .filter(row -> row.status() == Status.INTERRUPTED)
        .filter(row -> row.headId().equals(run.root().checkpointId))
        .isPresent();
  }

  void close(Run run) {
    if (isOpen(run)) {
      write(run, task(Status.UNFINISHED));
    }
  }

  private TaskWrites.Builder task(Status status) {
    return TaskWrites.newBuilder().setTaskId(TASK).setRuntime(runtime).setStatus(status.toProto());
  }

  private TaskWrites.Builder asking(String node, Object value) {
    TaskWrites.Builder task = task(Status.INTERRUPTED);
    // LangGraph takes a map for answers by id only if the ids look like its own.
    String id = Connection.randomId().replace("-", "");
    var interrupt = task.addInterruptsBuilder().setId(id).setNode(node);
    if (value != null) {
      interrupt.setValue(Session.whole(client.codec.toTree(value)));
    }
    return task;
  }

  private void write(Run run, TaskWrites.Builder task) {
    task.setCheckpointId(run.root().checkpointId).setRunId(run.writer.runId);
    run.writer.observe(run.writer.write(when -> send(run.place.threadId(), task, when)));
  }

  private long send(String threadId, TaskWrites.Builder task, Condition when) {
    var request = PutWritesRequest.newBuilder().setThreadId(threadId).setCondition(when);
    request.setRequestId(Connection.randomId()).addWrites(task);
    return client
        .session
        .unanswered
        .write(threadId, request.getRequestId(), stub -> stub.putWrites(request.build()))
        .getRevision();
  }
}
