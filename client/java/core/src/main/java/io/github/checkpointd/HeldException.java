package io.github.checkpointd;

/** A thread is on hold, so nothing of it was removed. */
public final class HeldException extends CheckpointdException {

  public HeldException(String message) {
    super(message);
  }
}
