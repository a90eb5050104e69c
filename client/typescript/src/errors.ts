/**
 * CheckpointdError
 *   InvalidArgumentError
 *     LimitExceededError
 *   NotFoundError
 *   AlreadyExistsError
 *   ConflictError
 *   LeaseHeldError
 *   LeaseLostError
 *   HeldError
 *   AccessDeniedError
 *   StoreFullError
 *   UnavailableError
 *     OutcomeUnknownError
 *   DataLossError
 *   KeyMissingError
 *   ReceiptMismatchError
 *   EffectUnknownError
 *   HandoffError
 *     GraphChangedError
 */
export class CheckpointdError extends Error {
  override name = "CheckpointdError";
}

export class InvalidArgumentError extends CheckpointdError {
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

export class NotFoundError extends CheckpointdError {
  override name = "NotFoundError";
}

export class AlreadyExistsError extends CheckpointdError {
  override name = "AlreadyExistsError";
}

/** Someone else wrote first. Nothing of the refused write was stored, and nothing retries it. */
export class ConflictError extends CheckpointdError {
  override name = "ConflictError";

  constructor(
    message: string,
    /** The current revision of the thread, or of the item. */
    readonly revision: number,
    /** The thread's latest checkpoint, if it has one. */
    readonly headId: string | undefined,
    /** Whether the run had saved anything before it was refused. That stays in the history. */
    readonly savedEarlier = false,
  ) {
    super(message);
  }
}

export class LeaseHeldError extends CheckpointdError {
  override name = "LeaseHeldError";

  constructor(
    message: string,
    readonly holder: string,
    readonly remainingMs: number,
  ) {
    super(message);
  }
}

export class LeaseLostError extends CheckpointdError {
  override name = "LeaseLostError";
}

/** A thread is on hold, so nothing of it was removed. */
export class HeldError extends CheckpointdError {
  override name = "HeldError";
}

/** The token is missing or unknown, or does not allow this call. */
export class AccessDeniedError extends CheckpointdError {
  override name = "AccessDeniedError";
}

export class StoreFullError extends CheckpointdError {
  override name = "StoreFullError";
}

/** The server or its database did not answer before the deadline. */
export class UnavailableError extends CheckpointdError {
  override name = "UnavailableError";
}

/** A write got no answer. It may or may not have been committed. */
export class OutcomeUnknownError extends UnavailableError {
  override name = "OutcomeUnknownError";
}

/** Stored data is missing or damaged. */
export class DataLossError extends CheckpointdError {
  override name = "DataLossError";
}

/** The data is encrypted under a key that the server lacks. It is whole, and opens once the key is back. */
export class KeyMissingError extends CheckpointdError {
  override name = "KeyMissingError";
}

/** A receipt's key was first used with other arguments. */
export class ReceiptMismatchError extends CheckpointdError {
  override name = "ReceiptMismatchError";
}

/** An earlier attempt began a side effect and recorded no result. */
export class EffectUnknownError extends CheckpointdError {
  override name = "EffectUnknownError";

  constructor(
    message: string,
    readonly idempotencyKey: string,
  ) {
    super(message);
  }
}

/** Another runtime wrote the checkpoint, and this one can read it but not continue it. */
export class HandoffError extends CheckpointdError {
  override name = "HandoffError";
}

/** The thread waits at a node that the graph lacks. */
export class GraphChangedError extends HandoffError {
  override name = "GraphChangedError";
}

/** The server lacks a value that a request named. No user sees this: the client sends the values again in full. */
export class ValueNotHeldError extends CheckpointdError {}

/** The server is of a release that lacks the call, or a field of it. Users see it as the base error. */
export class UnimplementedError extends CheckpointdError {}
