package io.github.checkpointd;

import java.time.Duration;

/** Somebody else holds the thread. */
public final class LeaseHeldException extends CheckpointdException {
  private final String holder;
  private final Duration remaining;

  public LeaseHeldException(String message, String holder, Duration remaining) {
    super(message);
    this.holder = holder;
    this.remaining = remaining;
  }

  /** The name that the holder gave. */
  public String holder() {
    return holder;
  }

  /** How long the lease lasts unless it is renewed. */
  public Duration remaining() {
    return remaining;
  }
}
