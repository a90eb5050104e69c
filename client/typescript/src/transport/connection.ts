/** One gRPC channel, with deadlines and retries. No gRPC type leaves this folder. */
import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type ChannelOptions, Client, Metadata, type ServiceError } from "@grpc/grpc-js";
import { CheckpointService, MemoryService } from "../contract.js";
import { type Duration, milliseconds } from "../durations.js";
import { CheckpointdError, InvalidArgumentError, OutcomeUnknownError, UnavailableError } from "../errors.js";
import { type AccessOptions, isLocal, resolveEndpoint } from "./endpoint.js";
import { IDLE_MS, LARGEST_PIPELINED, type Outcome, Pipeline } from "./pipeline.js";
import { classify, lost } from "./statuses.js";

export interface ConnectionOptions extends AccessOptions {
  /** How long a call may take, with its retries. Default: 30 seconds. At most 10 minutes. */
  timeout?: Duration;
}

export const CONNECTION_OPTIONS = ["timeout", "token", "tlsCa", "tlsCert", "tlsKey"] as const;

const METHODS = { ...CheckpointService.method, ...MemoryService.method };
type Methods = typeof METHODS;
type Unary = Exclude<keyof Methods, "export" | "import">;
export type Request<M extends Unary> = MessageInitShape<Methods[M]["input"]>;
export type Response<M extends Unary> = MessageShape<Methods[M]["output"]>;

/** The server remembers a request's answer for longer than this, so a retry within it stores nothing twice. */
const LONGEST_TIMEOUT_MS = 600_000;
/** A call that learns of its deadline this much too late was not running then: its host had frozen the process. */
const FROZEN_MS = 500;
const READS = Object.keys(METHODS).filter((name) => /^(get|list|search)/.test(name));
const PIPELINED: Unary[] = ["put", "putWrites", "getItems", "writeItems"];

const CHANNEL: ChannelOptions = {
  "grpc.max_receive_message_length": -1,
  "grpc.max_send_message_length": -1,
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 10_000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1_000,
  "grpc.dns_min_time_between_resolutions_ms": 1_000,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  // The default of 64 KiB makes a large answer wait for a round trip at each window.
  "grpc-node.flow_control_window": 8 * 1024 * 1024,
};

const telemetry = (() => {
  try {
    // This file always runs as CommonJS: see build.js.
    return require("@opentelemetry/api") as typeof import("@opentelemetry/api");
  } catch {
    return undefined;
  }
})();

const pathOf = ({ parent, name }: DescMethod) => `/${parent.typeName}/${name}`;
const asBuffer = (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** Whether the answer is likely to be small. A caller that holds nothing may be about to read a lot. */
function hasSmallAnswer(name: Unary, init: object): boolean {
  return name === "get" ? !!(init as Request<"get">).sharing?.heldIds?.length : PIPELINED.includes(name);
}

function serialize(schema: DescMessage, init: object): Uint8Array {
  try {
    const request = create(schema, init as never);
    if ("requestId" in request) request.requestId ||= randomUUID();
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
  readonly #writes = new Set<Promise<unknown>>();
  readonly #watches = new Set<() => void>();
  #closed = false;
  #pipeline?: Pipeline;
  #answeredAt = -Infinity;

  constructor(address: string | undefined, options: ConnectionOptions) {
    this.timeoutMs = milliseconds("timeout", options.timeout ?? 30_000);
    if (!(this.timeoutMs > 0 && this.timeoutMs <= LONGEST_TIMEOUT_MS)) {
      throw new InvalidArgumentError("timeout must be above 0 and at most 10 minutes.");
    }
    const { target, credentials, token } = resolveEndpoint(address, options);
    this.#target = target;
    this.#token = token;
    this.#channel = new Client(target, credentials, { ...CHANNEL, "grpc.enable_http_proxy": isLocal(target) ? 0 : 1 });
  }

  /** Waits for the writes in flight, and for those that were begun in this turn of the event loop. */
  async close(): Promise<void> {
    await nextTurn();
    await Promise.allSettled(this.#writes);
    this.#closed = true;
    this.#pipeline?.retire();
    for (const cancel of this.#watches) cancel();
    this.#channel.close();
  }

  get isClosed(): boolean {
    return this.#closed;
  }

  /** Opens one stream, which its caller has to cancel. Any failure that is worth a retry is an UnavailableError. */
  watch(init: Request<"watch">): { answers: AsyncGenerator<Response<"watch">>; cancel(): void } {
    const { input, output } = METHODS.watch;
    const request = serialize(input, init);
    const call = this.#channel.makeServerStreamRequest(
      pathOf(METHODS.watch),
      asBuffer,
      asBuffer,
      request,
      this.#metadata(),
    );
    // A cancelled stream reports that as an error, when nobody reads it any more.
    call.on("error", () => {});
    const cancel = () => {
      this.#watches.delete(cancel);
      call.cancel();
      call.destroy();
    };
    this.#watches.add(cancel);
    const errorOf = (cause: ServiceError) => {
      const { error, retry } = cause.metadata ? classify(cause) : lost("the stream has ended");
      return retry ? this.#gaveUp(false, error.message) : error;
    };
    async function* answers() {
      try {
        for await (const answer of call) yield fromBinary(output, answer);
      } catch (cause) {
        throw errorOf(cause as ServiceError);
      }
    }
    return { answers: answers(), cancel };
  }

  async call<M extends Unary>(name: M, init: Request<M>, timeoutMs = this.timeoutMs): Promise<Response<M>> {
    const answer = this.#callWithRetries(name, init, timeoutMs);
    if (READS.includes(name)) return answer;
    this.#writes.add(answer);
    return answer.finally(() => this.#writes.delete(answer));
  }

  /** Gives the request an id, if it lacks one, and sends those same bytes until there is an answer. */
  async #callWithRetries<M extends Unary>(name: M, init: Request<M>, timeoutMs: number): Promise<Response<M>> {
    const method = METHODS[name as Unary];
    const bytes = serialize(method.input, init);
    // This is by the wall clock, because the other one stands still while a machine is suspended.
    const safeUntil = Date.now() + LONGEST_TIMEOUT_MS;
    let deadline = performance.now() + timeoutMs;
    let uncertain = false;
    for (let pause = 25, isFirst = true; ; pause = Math.min(2 * pause, 1_000), isFirst = false) {
      if (this.#closed && !uncertain) throw new CheckpointdError("The client is closed.");
      if (this.#closed) throw this.#gaveUp(uncertain, "the client was closed");
      // A retry never uses the pipeline, so that its error is about this call alone.
      const answer = await this.#attempt(
        method,
        bytes,
        deadline - performance.now(),
        isFirst && hasSmallAnswer(name, init),
      );
      if (answer instanceof Uint8Array) {
        this.#answeredAt = performance.now();
        return fromBinary(method.output, answer) as Response<M>;
      }
      const { error, retry } = answer;
      if (!retry) throw error;
      uncertain ||= retry === "lost" && !READS.includes(name);
      const wait = pause * (0.5 + Math.random() / 2);
      // The last attempt gets time enough to fail for its own reason, which says more than "deadline exceeded".
      const hasTime = performance.now() + wait + 50 < deadline;
      if (hasTime) await sleep(wait);
      const wasFrozen = performance.now() > deadline + FROZEN_MS;
      if (wasFrozen) deadline = performance.now() + timeoutMs;
      if (uncertain) deadline = Math.min(deadline, performance.now() + safeUntil - Date.now());
      if (!(hasTime || wasFrozen) || performance.now() >= deadline) throw this.#gaveUp(uncertain, error.message);
    }
  }

  #gaveUp(uncertain: boolean, reason: string): UnavailableError {
    const message = `checkpointd at ${this.#target} is unavailable (${reason.trim()}).`;
    if (!uncertain) return new UnavailableError(message);
    return new OutcomeUnknownError(`${message} The outcome of the write is unknown: read what is stored to find out.`);
  }

  #attempt(method: DescMethod, request: Uint8Array, timeoutMs: number, mayShare: boolean): Promise<Outcome> {
    const trace: Record<string, string | undefined> = {};
    telemetry?.propagation.inject(telemetry.context.active(), trace);
    // Baggage can hold private data of the application, so it is not sent.
    const { traceparent, tracestate } = trace;
    const pipeline = mayShare && !tracestate && request.length <= LARGEST_PIPELINED && this.#busyPipeline();
    if (pipeline) return pipeline.call(method.name, request, traceparent, timeoutMs);
    const metadata = this.#metadata();
    if (traceparent) metadata.set("traceparent", traceparent);
    if (tracestate) metadata.set("tracestate", tracestate);
    return new Promise((resolve) => {
      const options = { deadline: Date.now() + timeoutMs };
      this.#channel.makeUnaryRequest(pathOf(method), asBuffer, asBuffer, request, metadata, options, (error, answer) =>
        resolve(error ? classify(error) : (answer as Uint8Array)),
      );
    });
  }

  /** Returns a pipeline only while calls follow each other closely. After a pause, a unary call is cheaper. */
  #busyPipeline(): Pipeline | undefined {
    if (this.#pipeline?.takesCalls) return this.#pipeline;
    if (performance.now() - this.#answeredAt > IDLE_MS || this.#pipeline?.failedLately) return undefined;
    this.#pipeline = new Pipeline(
      this.#channel.makeBidiStreamRequest(pathOf(METHODS.pipeline), asBuffer, asBuffer, this.#metadata()),
    );
    return this.#pipeline;
  }

  #metadata(): Metadata {
    const metadata = new Metadata();
    if (this.#token) metadata.set("authorization", `Bearer ${this.#token}`);
    return metadata;
  }
}
