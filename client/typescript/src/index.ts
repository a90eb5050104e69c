export {
  type Checkpoint,
  Client,
  type GetOptions,
  type ListOptions,
  type PruneOptions,
  type PutOptions,
  type Saved,
  type ThreadQuery,
} from "./client.js";
export type { Duration } from "./durations.js";
export { Message, Opaque, type ToolCall, TypedText } from "./encoding/types.js";
export {
  AccessDeniedError,
  AlreadyExistsError,
  CheckpointdError,
  ConflictError,
  DataLossError,
  EffectUnknownError,
  HandoffError,
  InvalidArgumentError,
  LeaseHeldError,
  LeaseLostError,
  LimitExceededError,
  NotFoundError,
  OutcomeUnknownError,
  ReceiptMismatchError,
  StoreFullError,
  UnavailableError,
} from "./errors.js";
export type { Lease, LeaseOptions } from "./leases.js";
export type { OnceOptions } from "./receipts.js";
export type { ClientOptions } from "./session.js";
export type { ForkOptions, Status, Thread, ThreadChanges, ThreadId } from "./threads.js";
