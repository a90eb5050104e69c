package io.github.checkpointd;

/** Something is too large or too deep. Nothing was stored. */
public final class LimitExceededException extends InvalidArgumentException {
  private final String limit;
  private final long max;

  public LimitExceededException(String message, String limit, long max) {
    super(message);
    this.limit = limit;
    this.max = max;
  }

  /** The name of the limit. */
  public String limit() {
    return limit;
  }

  /** The most that it allows. */
  public long max() {
    return max;
  }
}
