package io.github.checkpointd;

/** The thread changed since it was read, and this write stored nothing. It is never retried. */
public final class ConflictException extends CheckpointdException {
  private final long revision;
  private final String headId;
  private final boolean savedEarlier;

  public ConflictException(String message, long revision, String headId, boolean savedEarlier) {
    super(message);
    this.revision = revision;
    this.headId = headId;
    this.savedEarlier = savedEarlier;
  }

  /** The thread's current revision. */
  public long revision() {
    return revision;
  }

  /** The thread's latest checkpoint, or empty if it has none. */
  public String headId() {
    return headId;
  }

  /** Whether the run had saved before it was refused. That stays in the history. */
  public boolean savedEarlier() {
    return savedEarlier;
  }
}
