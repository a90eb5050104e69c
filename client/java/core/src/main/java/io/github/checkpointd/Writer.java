package io.github.checkpointd;

import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Condition;
import java.util.function.Function;

/** A run and its subgraphs, as the server sees them: one writer of one thread. */
final class Writer {
  final String runId = Connection.randomId();
  private final String writerId = Connection.randomId();
  private final String leaseId;
  // Null for a writer that is never refused.
  private volatile Long loadedRevision;
  private volatile boolean saved;

  Writer(Long loadedRevision, String leaseId) {
    this.loadedRevision = loadedRevision;
    this.leaseId = leaseId;
  }

  boolean hasSaved() {
    return saved;
  }

  /** Makes this writer count as no fresher than another. */
  void ageTo(Writer other) {
    if (loadedRevision != null && other.loadedRevision != null) {
      loadedRevision = Math.min(loadedRevision, other.loadedRevision);
    }
  }

  <T> T write(Function<Condition, T> call) {
    Condition.Builder condition = Condition.newBuilder().setLeaseId(leaseId);
    if (loadedRevision != null) {
      condition.setWriterId(writerId);
      if (!saved) {
        condition.setExpectedRevision(loadedRevision);
      }
    }
    try {
      T answer = call.apply(condition.build());
      saved = true;
      return answer;
    } catch (ConflictException conflict) {
      String kept = saved ? " This run's earlier steps are kept." : " This run stored nothing.";
      throw new ConflictException(
          conflict.getMessage() + kept, conflict.revision(), conflict.headId(), saved);
    }
  }
}
