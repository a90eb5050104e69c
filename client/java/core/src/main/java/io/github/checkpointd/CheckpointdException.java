package io.github.checkpointd;

/** The root of all errors of this library. */
public class CheckpointdException extends RuntimeException {

  public CheckpointdException(String message) {
    super(message);
  }
}
