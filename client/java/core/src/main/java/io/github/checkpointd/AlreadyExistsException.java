package io.github.checkpointd;

/** The target of a fork, or a checkpoint's id, is taken. */
public final class AlreadyExistsException extends CheckpointdException {

  public AlreadyExistsException(String message) {
    super(message);
  }
}
