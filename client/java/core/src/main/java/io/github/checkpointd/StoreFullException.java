package io.github.checkpointd;

/** The database is full. Reads and deletes still work. */
public final class StoreFullException extends CheckpointdException {

  public StoreFullException(String message) {
    super(message);
  }
}
