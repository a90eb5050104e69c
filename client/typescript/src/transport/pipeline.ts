/** Calls on one open stream, which cost both sides less than unary ones. */
import { clearTimeout, setImmediate, setTimeout } from "node:timers";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { ClientDuplexStream } from "@grpc/grpc-js";
import { type PipelinedCall, PipelinedCallSchema, PipelineRequestSchema, PipelineResponseSchema } from "../contract.js";
import { classifyStatus, type Failure, lost } from "./statuses.js";

/** A larger request would hold up the calls behind it. */
export const LARGEST_PIPELINED = 256 * 1024;
/** An open stream keeps the process alive, so it lasts only while calls follow each other this closely. */
export const IDLE_MS = 100;
/** A stream stays with one replica, so it is replaced now and then. */
const LIFE_MS = 30_000;
const MESSAGE_BYTES = 1024 * 1024;
const MESSAGE_CALLS = 500;

export type Outcome = Uint8Array | Failure;

export class Pipeline {
  readonly #pending = new Map<bigint, (outcome: Outcome) => void>();
  readonly #opened = performance.now();
  readonly #idle = setTimeout(() => this.#pending.size || this.retire(), IDLE_MS);
  #unsent: PipelinedCall[] = [];
  #unsentBytes = 0;
  #count = 0n;
  #isRetired = false;
  #failedAt = -Infinity;

  constructor(private readonly stream: ClientDuplexStream<Uint8Array, Uint8Array>) {
    stream.on("data", (data) => this.#received(data));
    stream.on("error", (error) => this.#ended(error.message));
    stream.on("end", () => this.#ended("the server ended the stream"));
  }

  get takesCalls(): boolean {
    if (performance.now() - this.#opened > LIFE_MS) this.retire();
    return !this.#isRetired;
  }

  /** After one stream has failed the next would likely fail too, as happens behind a proxy that passes only unary calls. */
  get failedLately(): boolean {
    return performance.now() - this.#failedAt < LIFE_MS;
  }

  call(method: string, request: Uint8Array, traceparent: string | undefined, timeoutMs: number): Promise<Outcome> {
    const id = ++this.#count;
    return new Promise((resolve) => {
      const deadline = setTimeout(() => {
        [this.#isRetired, this.#failedAt] = [true, performance.now()];
        this.#complete(id, lost("Deadline exceeded"));
      }, timeoutMs);
      this.#pending.set(id, (outcome) => {
        clearTimeout(deadline);
        resolve(outcome);
      });
      const waiting = this.#unsent.push(create(PipelinedCallSchema, { id, method, request, traceparent }));
      this.#unsentBytes += request.length;
      // A lone call goes at once. Those of a busy client wait for the rest of this turn of the event loop.
      if (this.#pending.size === 1 || waiting === MESSAGE_CALLS || this.#unsentBytes > MESSAGE_BYTES) this.#send();
      else if (waiting === 1) setImmediate(() => this.#send());
    });
  }

  /** Takes no more calls, and ends once those that it has are answered. */
  retire(): void {
    this.#isRetired = true;
    clearTimeout(this.#idle);
    if (!this.#pending.size) this.stream.cancel();
  }

  #send(): void {
    const calls = this.#unsent.filter(({ id }) => this.#pending.has(id));
    [this.#unsent, this.#unsentBytes] = [[], 0];
    if (calls.length) this.stream.write(toBinary(PipelineRequestSchema, create(PipelineRequestSchema, { calls })));
  }

  #received(data: Uint8Array): void {
    try {
      for (const { id, outcome } of fromBinary(PipelineResponseSchema, data).answers) {
        this.#complete(id, outcome.case === "response" ? outcome.value : classifyStatus(outcome.value));
      }
    } catch {
      this.#ended("the stream's answer cannot be read");
    }
  }

  #complete(id: bigint, outcome: Outcome): void {
    this.#pending.get(id)?.(outcome);
    this.#pending.delete(id);
    if (this.#isRetired) this.retire();
    else this.#idle.refresh();
  }

  #ended(reason: string): void {
    if (this.#pending.size) this.#failedAt = performance.now();
    this.retire();
    for (const id of this.#pending.keys()) this.#complete(id, lost(reason));
  }
}
