package io.github.checkpointd;

/** The token is missing or unknown. */
public final class UnauthenticatedException extends CheckpointdException {

  public UnauthenticatedException(String message) {
    super(message);
  }
}
