export { type Checkpoint, Client, type Saved, type Write } from "./client.js";
export type { Duration } from "./durations.js";
export { Message, Opaque, type ToolCall, TypedText } from "./encoding/types.js";
export {
  AccessDeniedError,
  AlreadyExistsError,
  CheckpointdError,
  ConflictError,
  DataLossError,
  EffectUnknownError,
  GraphChangedError,
  HandoffError,
  HeldError,
  InvalidArgumentError,
  KeyMissingError,
  LeaseHeldError,
  LeaseLostError,
  LimitExceededError,
  NotFoundError,
  OutcomeUnknownError,
  ReceiptMismatchError,
  StoreFullError,
  UnavailableError,
} from "./errors.js";
export type { Answer, Interrupt } from "./interrupts.js";
export type { Lease } from "./session/leases.js";
export type { ClientOptions } from "./session/session.js";
export type { Status, Thread } from "./threads.js";
