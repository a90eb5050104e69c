package io.github.checkpointd;

/** A write got no answer before the timeout. It may or may not have been stored. */
public final class OutcomeUnknownException extends UnavailableException {

  public OutcomeUnknownException(String message) {
    super(message);
  }
}
