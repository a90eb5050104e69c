package io.github.checkpointd;

/** There is no such thread, checkpoint or receipt. */
public final class NotFoundException extends CheckpointdException {

  public NotFoundException(String message) {
    super(message);
  }
}
