package io.github.checkpointd;

/** The checkpoint can be read, but this runtime cannot run on from it. No node has run. */
public sealed class HandoffException extends CheckpointdException permits GraphChangedException {

  public HandoffException(String message) {
    super(message);
  }
}
