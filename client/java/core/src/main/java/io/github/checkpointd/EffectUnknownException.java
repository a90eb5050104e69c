package io.github.checkpointd;

/** An earlier attempt began this side effect and recorded no result. */
public final class EffectUnknownException extends CheckpointdException {
  private final String idempotencyKey;

  public EffectUnknownException(String message, String idempotencyKey) {
    super(message);
    this.idempotencyKey = idempotencyKey;
  }

  /** What that attempt gave the outside service. Ask the service about it. */
  public String idempotencyKey() {
    return idempotencyKey;
  }
}
