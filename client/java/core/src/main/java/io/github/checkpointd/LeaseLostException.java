package io.github.checkpointd;

/** The lease ran out or was given back, so its writes are refused. */
public final class LeaseLostException extends CheckpointdException {

  public LeaseLostException(String message) {
    super(message);
  }
}
