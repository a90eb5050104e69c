/** Turns a gRPC status into one of our errors. */
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { type ServiceError, status } from "@grpc/grpc-js";
import * as errors from "../errors.js";

export interface Failure {
  error: errors.CheckpointdError;
  /** It is set if the call can be tried again. A refused call did nothing, and a lost one may have taken effect. */
  retry?: "refused" | "lost";
}

const BY_REASON: Record<string, new (message: string) => errors.CheckpointdError> = {
  INVALID_ARGUMENT: errors.InvalidArgumentError,
  NOT_FOUND: errors.NotFoundError,
  ALREADY_EXISTS: errors.AlreadyExistsError,
  VALUE_NOT_HELD: errors.ValueNotHeldError,
  LEASE_LOST: errors.LeaseLostError,
  UNAUTHENTICATED: errors.AccessDeniedError,
  PERMISSION_DENIED: errors.AccessDeniedError,
  STORE_FULL: errors.StoreFullError,
  DATA_LOSS: errors.DataLossError,
  HELD: errors.HeldError,
  KEY_MISSING: errors.KeyMissingError,
};

/** grpc-js reports a connection that breaks during a call as any of these. */
const BROKEN = [status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.CANCELLED, status.INTERNAL, status.UNKNOWN];
/** These are the words of grpc-js for a call that it had no connection to send on. */
const NEVER_SENT = /^(\w+: )?(No connection established|Name resolution failed)/;
/** These are its words for a proxy's "Content Too Large", to which it gives the code of a broken connection. */
const TOO_LARGE_FOR_PROXY = "Received HTTP status code 413";

/** The values of one field of text, bytes or messages. */
function field(message: Uint8Array | undefined, wanted: number): Uint8Array[] {
  const found: Uint8Array[] = [];
  for (const reader = new BinaryReader(message ?? new Uint8Array()); reader.pos < reader.len; ) {
    const [number, type] = reader.tag();
    if (number === wanted && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type, number);
  }
  return found;
}

function text(message: Uint8Array | undefined, wanted: number): string {
  return Buffer.from(field(message, wanted)[0] ?? []).toString();
}

/** Reads google.rpc.Status.details for our google.rpc.ErrorInfo. It is read by hand, because only five fields are needed. */
function errorInfo(wrapper: Uint8Array | undefined): { reason: string; details: Record<string, string> } | undefined {
  try {
    for (const any of field(wrapper, 3)) {
      const [info] = field(any, 2);
      if (!text(any, 1).endsWith("/google.rpc.ErrorInfo") || text(info, 2) !== "checkpointd") continue;
      const details = Object.fromEntries(field(info, 3).map((entry) => [text(entry, 1), text(entry, 2)]));
      return { reason: text(info, 1), details };
    }
  } catch {
    // A proxy's details need not be ours, or well formed. The code still tells what happened.
  }
  return undefined;
}

export function lost(message: string): Failure {
  return { error: new errors.UnavailableError(message), retry: "lost" };
}

function refused(message: string): Failure {
  return { error: new errors.UnavailableError(message), retry: "refused" };
}

export function classify({ code, details, metadata }: ServiceError): Failure {
  if (code === status.UNAVAILABLE && NEVER_SENT.test(details)) return refused(details);
  if (details === TOO_LARGE_FOR_PROXY) {
    const message =
      "A proxy in front of checkpointd refused the request as too large (HTTP 413), and nothing was stored." +
      " Raise its limit: in nginx, set client_max_body_size to 0.";
    return { error: new errors.LimitExceededError(message, "proxy", 0) };
  }
  return failureOf(code, details, metadata.get("grpc-status-details-bin")[0] as Buffer | undefined);
}

/** Classifies a serialized google.rpc.Status. Without our details, the outcome of the call is unknown. */
export function classifyStatus(wrapper: Uint8Array | undefined): Failure {
  return failureOf(status.UNAVAILABLE, text(wrapper, 2), wrapper);
}

function failureOf(code: status, message: string, wrapper: Uint8Array | undefined): Failure {
  const info = errorInfo(wrapper);
  if (info ? info.reason === "UNAVAILABLE" : BROKEN.includes(code)) return lost(message);
  const { reason, details } = info ?? { reason: status[code], details: {} as Record<string, string> };
  switch (reason) {
    case "OVERLOADED":
      return refused(message);
    case "UNIMPLEMENTED": {
      const advice = "This needs a newer server: check that it is checkpointd, and upgrade it";
      return { error: new errors.UnimplementedError(`${advice} (${message}).`) };
    }
    case "CONFLICT":
      return { error: new errors.ConflictError(message, Number(details.revision), details.head_id || undefined) };
    case "LEASE_HELD":
      return { error: new errors.LeaseHeldError(message, details.holder ?? "", Number(details.remaining_ms)) };
    case "LIMIT_EXCEEDED":
      return { error: new errors.LimitExceededError(message, details.limit ?? "", Number(details.max)) };
    case "RESOURCE_EXHAUSTED": {
      const max = /larger than max \(\d+ vs\.? (\d+)\)/.exec(message)?.[1];
      if (!max) return refused(message);
      return { error: new errors.LimitExceededError(`The request is too large: ${message}`, "request", Number(max)) };
    }
    default:
      return { error: new (BY_REASON[reason] ?? errors.CheckpointdError)(message) };
  }
}
