package io.github.checkpointd;

/** The token does not allow this call. */
public final class PermissionDeniedException extends CheckpointdException {

  public PermissionDeniedException(String message) {
    super(message);
  }
}
