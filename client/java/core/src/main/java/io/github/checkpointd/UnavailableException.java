package io.github.checkpointd;

/** The server or its database did not answer, or had no room, before the timeout. */
public class UnavailableException extends CheckpointdException {

  public UnavailableException(String message) {
    super(message);
  }
}
