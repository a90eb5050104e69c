package io.github.checkpointd;

/** The token is missing or unknown, or does not allow this call. */
public final class AccessDeniedException extends CheckpointdException {

  public AccessDeniedException(String message) {
    super(message);
  }
}
