package io.github.checkpointd;

/** The key has a receipt with other arguments. The side effect was not caused. */
public final class ReceiptMismatchException extends CheckpointdException {

  public ReceiptMismatchException(String message) {
    super(message);
  }
}
