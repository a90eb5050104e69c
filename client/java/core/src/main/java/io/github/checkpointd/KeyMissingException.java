package io.github.checkpointd;

/** The data is encrypted under a key that the server lacks. It opens once the key is back. */
public final class KeyMissingException extends CheckpointdException {

  public KeyMissingException(String message) {
    super(message);
  }
}
