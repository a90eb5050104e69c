/** One gRPC channel, with deadlines and retries. No gRPC type leaves this file and `status.ts`. */
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type ChannelOptions, Client, Metadata, type ServiceError } from "@grpc/grpc-js";
import { type AccessOptions, resolveAccess } from "./access.js";
import { CheckpointService } from "./contract.js";
import { type Duration, milliseconds } from "./durations.js";
import { CheckpointdError, InvalidArgumentError, OutcomeUnknownError, UnavailableError } from "./errors.js";
import { classify } from "./status.js";

export interface ConnectionOptions extends AccessOptions {
  /** How long a call may take, with its retries. Default: 30 seconds. At most 10 minutes. */
  timeout?: Duration;
}

type Methods = typeof CheckpointService.method;
type Unary = Exclude<keyof Methods, "export" | "import">;
export type Request<M extends Unary> = MessageInitShape<Methods[M]["input"]>;
export type Response<M extends Unary> = MessageShape<Methods[M]["output"]>;

/** The server remembers a request's answer for longer than this, so a retry within it stores nothing twice. */
const LONGEST_TIMEOUT_MS = 600_000;
const READS: Unary[] = ["get", "list", "listDeltas", "listThreads"];

const CHANNEL: ChannelOptions = {
  "grpc.max_receive_message_length": -1,
  "grpc.max_send_message_length": -1,
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 10_000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  // The default of 64 KiB makes a large answer wait for a round trip at each window.
  "grpc-node.flow_control_window": 8 * 1024 * 1024,
};

const telemetry = (() => {
  try {
    return createRequire(import.meta.url)("@opentelemetry/api") as typeof import("@opentelemetry/api");
  } catch {
    return undefined;
  }
})();

function serialize(schema: DescMessage, init: object): Uint8Array {
  try {
    const request = create(schema, init as never);
    if ("requestId" in request) request.requestId = randomUUID();
    return toBinary(schema, request);
  } catch (cause) {
    throw new InvalidArgumentError(`An argument has the wrong type: ${(cause as Error).message}`, { cause });
  }
}

export class Connection {
  readonly timeoutMs: number;
  readonly #channel: Client;
  readonly #target: string;
  readonly #token?: string;
  #closed = false;

  constructor(address: string | undefined, options: ConnectionOptions) {
    this.timeoutMs = milliseconds("timeout", options.timeout ?? 30_000);
    if (!(this.timeoutMs > 0 && this.timeoutMs <= LONGEST_TIMEOUT_MS)) {
      throw new InvalidArgumentError("timeout must be above 0 and at most 10 minutes.");
    }
    const { target, credentials, token } = resolveAccess(address, options);
    this.#target = target;
    this.#token = token;
    this.#channel = new Client(target, credentials, CHANNEL);
  }

  close(): void {
    this.#closed = true;
    this.#channel.close();
  }

  /** Gives the request an id, if it takes one, and sends those same bytes until there is an answer. */
  async call<M extends Unary>(name: M, init: Request<M>, timeoutMs = this.timeoutMs): Promise<Response<M>> {
    const method = CheckpointService.method[name as Unary];
    const bytes = serialize(method.input, init);
    const deadline = performance.now() + timeoutMs;
    let uncertain = false;
    for (let pause = 25; ; pause = Math.min(2 * pause, 1_000)) {
      if (this.#closed && !uncertain) throw new CheckpointdError("The client is closed.");
      if (this.#closed) throw this.#gaveUp(uncertain, "the client was closed");
      const answer = await this.#attempt(method.name, bytes, deadline - performance.now());
      if (answer instanceof Uint8Array) return fromBinary(method.output, answer) as Response<M>;
      const { error, retry } = classify(answer);
      if (!retry) throw error;
      uncertain ||= retry === "lost" && !READS.includes(name);
      const wait = pause * (0.5 + Math.random() / 2);
      // The last attempt gets time enough to fail for its own reason, which says more than "deadline exceeded".
      if (performance.now() + wait + 50 >= deadline) throw this.#gaveUp(uncertain, error.message);
      await sleep(wait);
    }
  }

  #gaveUp(uncertain: boolean, reason: string): UnavailableError {
    const message = `checkpointd at ${this.#target} is unavailable (${reason.trim()}).`;
    if (!uncertain) return new UnavailableError(message);
    return new OutcomeUnknownError(`${message} The outcome of the write is unknown: read the thread to find out.`);
  }

  #attempt(method: string, request: Uint8Array, timeoutMs: number): Promise<Uint8Array | ServiceError> {
    const metadata = new Metadata();
    if (this.#token) metadata.set("authorization", `Bearer ${this.#token}`);
    telemetry?.propagation.inject(telemetry.context.active(), metadata, {
      // Baggage is the application's, and is no business of the store.
      set: (_, key, value) => (key === "traceparent" || key === "tracestate") && metadata.set(key, value),
    });
    return new Promise((resolve) => {
      this.#channel.makeUnaryRequest<Uint8Array, Uint8Array>(
        `/${CheckpointService.typeName}/${method}`,
        (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length),
        (bytes) => bytes,
        request,
        metadata,
        { deadline: Date.now() + timeoutMs },
        (error, answer) => resolve(error ?? (answer as Uint8Array)),
      );
    });
  }
}
