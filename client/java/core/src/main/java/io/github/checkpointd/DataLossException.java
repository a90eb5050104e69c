package io.github.checkpointd;

/** Stored data is missing or damaged. */
public final class DataLossException extends CheckpointdException {

  public DataLossException(String message) {
    super(message);
  }
}
