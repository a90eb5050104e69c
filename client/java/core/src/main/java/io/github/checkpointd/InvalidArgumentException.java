package io.github.checkpointd;

/** A request, a value or a setting is wrong. Nothing was stored. */
public class InvalidArgumentException extends CheckpointdException {

  public InvalidArgumentException(String message) {
    super(message);
  }
}
