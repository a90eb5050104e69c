package io.github.checkpointd;

/** The thread changed since it was read, and this write stored nothing. It is never retried. */
public final class ConflictException extends CheckpointdException {
  private final long revision;
  private final String headId;

  public ConflictException(String message, long revision, String headId) {
    super(message);
    this.revision = revision;
    this.headId = headId;
  }

  /** The thread's current revision. */
  public long revision() {
    return revision;
  }

  /** The thread's latest checkpoint, or empty if it has none. */
  public String headId() {
    return headId;
  }
}
