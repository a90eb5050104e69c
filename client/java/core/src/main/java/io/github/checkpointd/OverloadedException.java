package io.github.checkpointd;

/** The server had no room for the call until the timeout. Nothing was stored. */
public final class OverloadedException extends CheckpointdException {

  public OverloadedException(String message) {
    super(message);
  }
}
