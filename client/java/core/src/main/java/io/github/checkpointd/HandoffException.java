package io.github.checkpointd;

/** The checkpoint can be read, but this runtime cannot run on from it. No node has run. */
public final class HandoffException extends CheckpointdException {

  public HandoffException(String message) {
    super(message);
  }
}
