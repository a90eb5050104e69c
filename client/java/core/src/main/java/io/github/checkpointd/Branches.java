package io.github.checkpointd;

import io.github.checkpointd.v1.GetRequest;
import java.util.Map;

/** Forks for a run that names a new thread and a checkpoint of another. */
final class Branches {
  private Branches() {}

  /**
   * The server has no index of checkpoint ids, so this asks the caller's threads in turn, the most
   * recently written first.
   *
   * @param owner labels that the other thread must have
   */
  static void fork(Client client, String threadId, String checkpointId, Map<String, String> owner) {
    if (client.getThread(threadId).isPresent()) {
      return;
    }
    for (var rows = client.listThreads(only -> only.labels(owner)).iterator(); rows.hasNext(); ) {
      String source = rows.next().id();
      var request = GetRequest.newBuilder().setThreadId(source).setCheckpointId(checkpointId);
      if (client.connection.read(stub -> stub.get(request.build())).hasCheckpoint()) {
        try {
          client.fork(source, threadId, from -> from.checkpointId(checkpointId));
        } catch (AlreadyExistsException byAnotherCaller) {
          // The run then loads what that caller has made.
        }
        return;
      }
    }
  }
}
