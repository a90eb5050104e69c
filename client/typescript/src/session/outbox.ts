/** Sends each thread's writes in order, one request at a time. Saves that wait together share a request. */
import { AsyncResource } from "node:async_hooks";
import { setImmediate as nextTurn } from "node:timers/promises";
import { DataLossError, LimitExceededError, UnimplementedError, ValueNotHeldError } from "../errors.js";
import type { Connection, Request, Response } from "../transport/connection.js";
import { inline, Outgoing } from "./sharing.js";
import type { Unanswered } from "./unanswered.js";
import type { ValueCache } from "./value-cache.js";

type Put = Request<"put">;
type Fields<T, Left extends string> = Omit<NonNullable<T>, Left | "$typeName">;
export type Condition = Put["condition"];
export type Changes = Put["changes"];

export interface EncodedCheckpoint extends Fields<Put["checkpoint"], "values" | "runtimeValues" | "metadata"> {
  values: Map<string, Buffer>;
  runtimeValues: Map<string, Buffer>;
  metadata: Buffer;
}

export interface EncodedTask extends Fields<NonNullable<Put["writes"]>[number], "writes"> {
  writes: { index: number; key: string; value: Buffer; amends: boolean }[];
}

/** The identity of one run or one call. Only the saves of one writer share a request. */
export interface Writer {
  /** This is called just before each request, since the condition depends on the last answer. It may throw. */
  condition(): Condition;
  acknowledged?(revision: bigint): void;
  /** Returns the error that the caller gets. */
  failed?(error: unknown): unknown;
}

export interface Save {
  task?: EncodedTask;
  checkpoint?: EncodedCheckpoint;
  followHead?: boolean;
  changes?: Changes;
}

type Answer = Response<"put"> | Response<"putWrites">;

interface QueuedSave extends Save {
  writer: Writer;
  /** This is set until the values are encoded, which can take a while with a user's serializer. */
  encoding?: Promise<void>;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
  /** The caller's context, which has its trace. */
  context: AsyncResource;
}

interface Queue {
  waiting: QueuedSave[];
  /** Resolves when every save that was queued so far is answered, and its caller has been resumed. */
  tail: Promise<unknown>;
}

const BATCH_BYTES = 4 * 1024 * 1024;
const BATCH_SAVES = 500;
const LONGEST_BACKLOG_MS = 5_000;
/** A smaller save costs too little to ask the server for its limit first. */
const LARGE_SAVE_BYTES = 1024 * 1024;

function sizeOf({ task, checkpoint }: Save): number {
  const values = task?.writes.map((write) => write.value) ?? [];
  if (checkpoint) values.push(...checkpoint.values.values(), ...checkpoint.runtimeValues.values());
  return values.reduce((sum, value) => sum + value.length, 0);
}

/** Takes one writer's task writes from the queue, with the checkpoint that follows them. */
function takeBatch(waiting: QueuedSave[]): QueuedSave[] {
  let [count, size] = [0, 0];
  for (const save of waiting) {
    size += sizeOf(save);
    if (save.encoding || save.writer !== waiting[0]?.writer) break;
    if (count && (size > BATCH_BYTES || count === BATCH_SAVES)) break;
    count++;
    if (save.checkpoint) break;
  }
  return waiting.splice(0, count);
}

export class Outbox {
  readonly #queues = new Map<string, Queue>();
  /** The largest save that is sent without asking the server. */
  #acceptedBytes = LARGE_SAVE_BYTES;
  #takesFixedLabels = false;

  constructor(
    private readonly connection: Connection,
    private readonly cache: ValueCache,
    private readonly unanswered: Unanswered,
  ) {}

  /** Queues a save at once, even if it is still being encoded. The answer is that of Put if the save has a checkpoint. */
  save(threadId: string, writer: Writer, save: Save | Promise<Save>): Promise<Answer> {
    const running = this.#queues.get(threadId);
    const queue = running ?? { waiting: [], tail: Promise.resolve() };
    const answer = new Promise<Answer>((resolve, reject) => {
      const entry: QueuedSave = { writer, resolve, reject, context: new AsyncResource("checkpointd.save") };
      entry.encoding = Promise.resolve(save).then(
        (encoded) => void Object.assign(entry, encoded, { encoding: undefined }),
        (error) => {
          queue.waiting.splice(queue.waiting.indexOf(entry), 1);
          reject(writer.failed?.(error) ?? error);
        },
      );
      queue.waiting.push(entry);
    });
    queue.tail = Promise.allSettled([queue.tail, answer]).then(() => nextTurn());
    if (!running) {
      this.#queues.set(threadId, queue);
      void this.#drain(threadId, queue);
    }
    return answer;
  }

  /**
   * Waits for the thread's writes. A run hands over its next checkpoint only when the last one is answered, so those
   * that follow at once are waited for too, but not for ever: a run that never pauses must not starve its readers.
   */
  async flushThread(threadId: string): Promise<void> {
    await this.#queues.get(threadId)?.tail;
    const deadline = performance.now() + LONGEST_BACKLOG_MS;
    for (let queue = this.#queues.get(threadId); queue && performance.now() < deadline; ) {
      await Promise.all([queue.tail, nextTurn()]);
      queue = this.#queues.get(threadId);
    }
  }

  /** Waits for the saves that are queued now, and for no later one. */
  queued(threadId: string): Promise<unknown> {
    return this.#queues.get(threadId)?.tail ?? nextTurn();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#queues.keys()].map((threadId) => this.flushThread(threadId)));
  }

  /** Release 0.1.0 would ignore a fixed label. From format 2 on, no replica is of that release. */
  async checkChanges(changes: Changes): Promise<void> {
    if (this.#takesFixedLabels || !Object.keys(changes?.fixedLabels ?? {}).length) return;
    const info = await this.connection.call("getServerInfo", {}).catch((error) => {
      if (!(error instanceof UnimplementedError)) throw error;
    });
    this.#takesFixedLabels = !!info && info.format >= 2;
    if (this.#takesFixedLabels) return;
    throw new UnimplementedError("Fixed labels need a newer server: upgrade it, and then run `checkpointd upgrade`.");
  }

  async #drain(threadId: string, queue: Queue): Promise<void> {
    // LangGraph gives a step's writes and then its checkpoint within one turn of the event loop.
    for (await nextTurn(); queue.waiting.length; await nextTurn()) {
      await queue.waiting[0]?.encoding;
      const batch = takeBatch(queue.waiting);
      if (!batch.length) continue;
      const { writer, context } = batch.at(-1) as QueuedSave;
      try {
        const answer = await context.runInAsyncScope(() => this.#sendBatch(threadId, batch));
        writer.acknowledged?.(answer.revision);
        for (const save of batch) save.resolve(answer);
      } catch (cause) {
        const error = writer.failed?.(cause) ?? cause;
        for (const save of batch) save.reject(error);
      }
    }
    this.#queues.delete(threadId);
  }

  async #sendBatch(threadId: string, batch: QueuedSave[]): Promise<Answer> {
    await this.checkChanges(batch.at(-1)?.changes);
    const largest = Math.max(...batch.map(sizeOf));
    if (largest > this.#acceptedBytes) await this.#checkSize(largest);
    try {
      return await this.#send(threadId, batch);
    } catch (error) {
      if (error instanceof ValueNotHeldError || error instanceof DataLossError) this.cache.forget(threadId);
      if (!(error instanceof ValueNotHeldError)) throw error;
      return this.#send(threadId, batch);
    }
  }

  /** Cutting and hashing a huge value takes seconds, so one that the server would refuse is refused before that. */
  async #checkSize(size: number): Promise<void> {
    try {
      this.#acceptedBytes = Number((await this.connection.call("getServerInfo", {})).maxCheckpointBytes);
    } catch (error) {
      if (!(error instanceof UnimplementedError)) throw error;
      this.#acceptedBytes = Infinity;
    }
    if (size <= this.#acceptedBytes) return;
    const [given, most] = [size, this.#acceptedBytes].map((bytes) => bytes.toLocaleString("en-US"));
    const message =
      `The values of this save take ${given} bytes, and the server's limit on the checkpoint size is ${most}. ` +
      "Keep large data outside the state, or start the server with a higher --max-checkpoint-size.";
    throw new LimitExceededError(message, "checkpoint size", this.#acceptedBytes);
  }

  async #send(threadId: string, batch: QueuedSave[]): Promise<Answer> {
    const outgoing = new Outgoing(this.cache, threadId);
    const { writer, checkpoint, followHead, changes } = batch.at(-1) as QueuedSave;
    const condition = writer.condition();
    const share = (values: Map<string, Buffer>) =>
      Object.fromEntries([...values].map(([key, value]) => [key, outgoing.value(value)]));
    const writes = batch.flatMap(({ task }) =>
      task ? { ...task, writes: task.writes.map((write) => ({ ...write, value: outgoing.value(write.value) })) } : [],
    );
    const shared = checkpoint && {
      ...checkpoint,
      values: share(checkpoint.values),
      runtimeValues: share(checkpoint.runtimeValues),
      metadata: inline(checkpoint.metadata),
    };
    const request = { threadId, condition, writes, changes, definitions: outgoing.definitions };
    const answer = await (shared
      ? this.unanswered.call("put", { ...request, checkpoint: shared, followHead })
      : this.unanswered.call("putWrites", request));
    outgoing.acknowledged(answer.valueIdPrefix);
    return answer;
  }
}
