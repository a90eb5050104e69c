/**
 * CheckpointError
 *   InvalidArgumentError
 *     LimitExceededError
 *   NotFoundError
 *   AlreadyExistsError
 *   ConflictError
 *   LeaseHeldError
 *   LeaseLostError
 *   UnauthenticatedError
 *   PermissionDeniedError
 *   StoreFullError
 *   UnavailableError
 *     OutcomeUnknownError
 *   DataLossError
 *   ReceiptMismatchError
 *   EffectUnknownError
 *   HandoffError
 */
export class CheckpointError extends Error {
  override name = "CheckpointError";
}

export class InvalidArgumentError extends CheckpointError {
  override name = "InvalidArgumentError";
}

export class LimitExceededError extends InvalidArgumentError {
  override name = "LimitExceededError";

  constructor(
    message: string,
    readonly limit: string,
    readonly max: number,
  ) {
    super(message);
  }
}

export class NotFoundError extends CheckpointError {
  override name = "NotFoundError";
}

export class AlreadyExistsError extends CheckpointError {
  override name = "AlreadyExistsError";
}

/** Someone else wrote first. Nothing of the refused write was stored, and nothing retries it. */
export class ConflictError extends CheckpointError {
  override name = "ConflictError";

  constructor(
    message: string,
    /** The thread's current revision. */
    readonly revision: number,
    /** The thread's latest checkpoint, if it has one. */
    readonly headId: string | undefined,
  ) {
    super(message);
  }
}

export class LeaseHeldError extends CheckpointError {
  override name = "LeaseHeldError";

  constructor(
    message: string,
    readonly holder: string,
    readonly remainingMs: number,
  ) {
    super(message);
  }
}

export class LeaseLostError extends CheckpointError {
  override name = "LeaseLostError";
}

export class UnauthenticatedError extends CheckpointError {
  override name = "UnauthenticatedError";
}

export class PermissionDeniedError extends CheckpointError {
  override name = "PermissionDeniedError";
}

export class StoreFullError extends CheckpointError {
  override name = "StoreFullError";
}

/** The server or its database did not answer before the deadline. */
export class UnavailableError extends CheckpointError {
  override name = "UnavailableError";
}

/** A write got no answer. It may or may not have been committed. */
export class OutcomeUnknownError extends UnavailableError {
  override name = "OutcomeUnknownError";
}

/** Stored data is missing or damaged. */
export class DataLossError extends CheckpointError {
  override name = "DataLossError";
}

/** A receipt's key was first used with other arguments. */
export class ReceiptMismatchError extends CheckpointError {
  override name = "ReceiptMismatchError";
}

/** An earlier attempt began a side effect and recorded no result. */
export class EffectUnknownError extends CheckpointError {
  override name = "EffectUnknownError";

  constructor(
    message: string,
    readonly idempotencyKey: string,
  ) {
    super(message);
  }
}

/** Another runtime wrote the checkpoint, and this one can read it but not continue it. */
export class HandoffError extends CheckpointError {
  override name = "HandoffError";
}

/** Never reaches a user: the client sends the values again, whole. */
export class ValueNotHeldError extends CheckpointError {}
