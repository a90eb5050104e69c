package io.github.checkpointd;

/** Where a run stands. */
public enum Status {
  /** It has next nodes: it is running, its process died, or its pause was not declared. */
  UNFINISHED,
  /** It waits for a person. */
  INTERRUPTED,
  FAILED,
  FINISHED;

  static Status of(io.github.checkpointd.v1.Status status) {
    return switch (status) {
      case STATUS_INTERRUPTED -> INTERRUPTED;
      case STATUS_FAILED -> FAILED;
      case STATUS_FINISHED -> FINISHED;
      default -> UNFINISHED;
    };
  }

  io.github.checkpointd.v1.Status toProto() {
    return io.github.checkpointd.v1.Status.valueOf("STATUS_" + name());
  }
}
