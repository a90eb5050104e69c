import { checkOptions, count, names, text } from "./arguments.js";
import { type Duration, milliseconds, wireDuration } from "./durations.js";
import { decode, decodeInto } from "./encoding/decoder.js";
import { encode, encodeEntry } from "./encoding/encoder.js";
import { previewOf } from "./encoding/previews.js";
import { isPlainObject } from "./encoding/types.js";
import { ConflictError, DataLossError, HeldError, InvalidArgumentError, UnimplementedError } from "./errors.js";
import { type Interrupt, interruptOf } from "./interrupts.js";
import type { Lease, LeaseOptions } from "./session/leases.js";
import { codecOf, type OnceOptions, once } from "./session/receipts.js";
import { CLIENT_OPTIONS, type ClientOptions, type Fetched, Session, threadIdOf } from "./session/session.js";
import { inline } from "./session/sharing.js";
import { watch } from "./session/watch.js";
import {
  CHANGES,
  dateOf,
  type ForkOptions,
  fork,
  type Status,
  statusOf,
  type Thread,
  type ThreadChanges,
  type ThreadId,
  threadOf,
  wireChanges,
  wireLabels,
  wireStatus,
} from "./threads.js";
import type { Request, Response } from "./transport/connection.js";

export interface Saved {
  id: string;
  /** The thread's revision: after the write, or when it was read. */
  revision: number;
  parentId?: string;
  createdAt: Date;
}

/** One result of a task that ran while a checkpoint was the head. */
export interface Write {
  taskId: string;
  key: string;
  value: unknown;
}

export interface Checkpoint extends Saved {
  namespace: string;
  values: Record<string, unknown>;
  metadata: Record<string, unknown>;
  runtime: string;
  nodes: string[];
  next: string[];
  status?: Status;
  runId?: string;
  writes: Write[];
  /** Keys that are missing from `values`, because only their graph's reducer can rebuild them. */
  deltaKeys: string[];
}

export interface Conditional {
  /** Write only if this is the thread's revision. 0 means that nothing is there yet. */
  expectedRevision?: number;
}

export interface PutOptions extends Conditional, ThreadChanges {
  /** Default: the latest checkpoint. */
  parentId?: string;
  metadata?: Record<string, unknown>;
  next?: string[];
  status?: Status;
}

export interface GetOptions {
  checkpointId?: string;
  namespace?: string;
  /** -1 for the history that was last released, -2 for the one before. */
  generation?: number;
}

export interface ListOptions extends Omit<GetOptions, "checkpointId"> {
  /** Only checkpoints that were committed before the one with this id. */
  before?: string;
  /** Only checkpoints whose metadata has these values. */
  filter?: Record<string, unknown>;
  limit?: number;
  /** False leaves `values` empty, and reads no state. */
  state?: boolean;
}

export interface ThreadQuery {
  labels?: Record<string, string>;
  status?: Status;
  /** The last write was at least this long ago. */
  idleFor?: Duration;
}

const QUERY = ["labels", "status", "idleFor"] as const;

/** Release 0.1.0 gives no cursors. If its rows had none, a caller who pages would get the first page for ever. */
const NO_CURSOR = "none";

export interface ListThreadsOptions extends ThreadQuery {
  /** A node that comes next. */
  next?: string;
  /** The `cursor` of the last row of the page before. */
  after?: string;
  limit?: number;
}

export interface WatchOptions {
  /** Ends the watch, which then throws the signal's reason. */
  signal?: AbortSignal;
}

export interface RestoreOptions extends Conditional {
  /** These replace the checkpoint's values under the same keys. No reducer runs. */
  values?: Record<string, unknown>;
  /** These replace its next nodes. */
  next?: string[];
}

export interface PruneOptions {
  keepLast?: number;
  runIds?: string[];
  /** Remove the released generations. */
  released?: boolean;
  /** Only count. */
  dryRun?: boolean;
}

function encodeValues(values: Record<string, unknown>): Map<string, Buffer> {
  if (!isPlainObject(values)) throw new InvalidArgumentError("The values of a checkpoint must be a plain object.");
  if (Object.hasOwn(values, "__proto__")) throw new InvalidArgumentError("A key of the state cannot be __proto__.");
  return new Map(Object.keys(values).map((key) => [key, encodeEntry(values, key, {})]));
}

const optionalText = (name: string, value: unknown) => (value === undefined ? undefined : text(name, value));

function checkpointOf({ checkpoint, incoming }: Fetched, revision: number): Checkpoint {
  const values = {};
  for (const [key, value] of Object.entries(checkpoint.values)) decodeInto(values, key, incoming.bytes(value), {});
  const { id, namespace, runtime, nodes, next, deltaKeys, metadata, createTime } = checkpoint;
  return {
    id,
    revision,
    parentId: checkpoint.parentId || undefined,
    createdAt: dateOf(createTime),
    namespace,
    values,
    metadata: metadata ? (decode(incoming.bytes(metadata)) as Checkpoint["metadata"]) : {},
    runtime,
    nodes,
    next,
    status: statusOf(checkpoint.status),
    runId: checkpoint.runId || undefined,
    writes: checkpoint.writes.flatMap(({ taskId, writes }) =>
      writes.map(({ key, value }) => ({ taskId, key, value: value && decode(incoming.bytes(value)) })),
    ),
    deltaKeys,
  };
}

/** Plain state, with no graph runtime. One client serves a whole process, and does not keep it alive. */
export class Client {
  readonly #session: Session;

  /** @param address `HOST:PORT` or `tls://HOST:PORT`. Default: `CHECKPOINTD_ADDRESS`, or `127.0.0.1:7733`. */
  constructor(address?: string, options: ClientOptions = {}) {
    if (!(options instanceof Session)) checkOptions("Client", options, CLIENT_OPTIONS);
    // A saver lends its session to the client that it exposes.
    this.#session = options instanceof Session ? options : new Session(address, options);
  }

  /** Appends a checkpoint that holds `values`, the whole state. */
  async put(threadId: ThreadId, values: Record<string, unknown>, options: PutOptions = {}): Promise<Saved> {
    const id = threadIdOf(threadId);
    checkOptions("put", options, ["expectedRevision", "parentId", "metadata", "next", "status", ...CHANGES]);
    const checkpoint = {
      parentId: options.parentId,
      next: names("next", options.next),
      status: wireStatus(options.status),
      values: encodeValues(values),
      preview: previewOf(values),
      runtimeValues: new Map(),
      metadata: encode(options.metadata ?? {}),
    };
    const condition = this.#condition(id, options);
    const save = { checkpoint, followHead: true, changes: wireChanges(options) };
    const answer = (await this.#session.outbox.save(id, { condition: () => condition }, save)) as Response<"put">;
    return {
      id: answer.checkpointId,
      revision: Number(answer.revision),
      parentId: answer.parentId || undefined,
      createdAt: dateOf(answer.createTime),
    };
  }

  /** The latest checkpoint, or the one named. Undefined only if there is none: a failed read throws. */
  async get(threadId: ThreadId, options: GetOptions = {}): Promise<Checkpoint | undefined> {
    checkOptions("get", options, ["checkpointId", "namespace", "generation"]);
    const { found, revision } = await this.#session.get(threadIdOf(threadId), options);
    return found && checkpointOf(found, revision);
  }

  /** The checkpoints of one namespace, newest first. */
  async *list(threadId: ThreadId, options: ListOptions = {}): AsyncGenerator<Checkpoint> {
    checkOptions("list", options, ["before", "filter", "limit", "state", "namespace", "generation"]);
    const { namespace = "", generation, before, filter, state = true } = options;
    const query = {
      namespace,
      generation,
      beforeId: before,
      filter: filter && inline(encode(filter)),
      omitState: !state,
    };
    for await (const fetched of this.#session.list(threadIdOf(threadId), query, count("limit", options.limit))) {
      yield checkpointOf(fetched, fetched.revision);
    }
  }

  /** Makes an independent thread from the latest checkpoint, or the one named. */
  async fork(
    source: ThreadId,
    target: ThreadId,
    options: ForkOptions & Omit<GetOptions, "namespace"> = {},
  ): Promise<Thread> {
    checkOptions("fork", options, ["checkpointId", "scope", "labels", "generation"]);
    return fork(this.#session, source, target, options);
  }

  /** Erases a thread. False if there was none. */
  async delete(threadId: ThreadId, options: Conditional = {}): Promise<boolean> {
    const id = threadIdOf(threadId);
    checkOptions("delete", options, ["expectedRevision"]);
    return this.#session.delete(id, this.#condition(id, options).expectedRevision);
  }

  async getThread(threadId: ThreadId): Promise<Thread | undefined> {
    for await (const thread of this.#session.threads({ threadId: threadIdOf(threadId) })) return threadOf(thread);
    return undefined;
  }

  /** The most recently written first. It reads no state. */
  async *listThreads(options: ListThreadsOptions = {}): AsyncGenerator<Thread> {
    checkOptions("listThreads", options, [...QUERY, "next", "after", "limit"]);
    const { labels, status, idleFor, limit } = options;
    const [next, pageToken] = [optionalText("next", options.next), optionalText("after", options.after)];
    if (pageToken === NO_CURSOR)
      throw new UnimplementedError("Cursors need a newer server than the one that gave this row.");
    const idle = idleFor === undefined ? undefined : wireDuration(milliseconds("idleFor", idleFor));
    const query = { labels: wireLabels(labels), status: wireStatus(status), idleFor: idle, next, pageToken };
    for await (const thread of this.#session.threads(query, count("limit", limit))) {
      yield { ...threadOf(thread), cursor: thread.cursor || NO_CURSOR };
    }
  }

  /** The thread's row now and after each change, or undefined while there is no such thread. It can skip changes. */
  async *watch(threadId: ThreadId, options: WatchOptions = {}): AsyncGenerator<Thread | undefined> {
    checkOptions("watch", options, ["signal"]);
    const request = { threadId: threadIdOf(threadId) };
    for await (const row of watch(this.#session.connection, request, options.signal)) yield row && threadOf(row);
  }

  /** The rows that match, and then each that is new or has changed. It does not report those that leave. */
  async *watchThreads(
    options: Pick<ListThreadsOptions, "labels" | "status" | "next"> & WatchOptions = {},
  ): AsyncGenerator<Thread> {
    checkOptions("watchThreads", options, ["labels", "status", "next", "signal"]);
    const { labels, status, next, signal } = options;
    const request = { labels: wireLabels(labels), status: wireStatus(status), next: optionalText("next", next) };
    for await (const row of watch(this.#session.connection, request, signal)) yield threadOf(row);
  }

  /** Goes back to the state before the last run. Again goes further back. It removes nothing. */
  async undo(threadId: ThreadId, options: Conditional = {}): Promise<Thread> {
    const id = threadIdOf(threadId);
    checkOptions("undo", options, ["expectedRevision"]);
    return this.#steer("undo", { threadId: id, condition: this.#condition(id, options) });
  }

  /** Appends a copy of a checkpoint as the thread's head. It runs no node and removes nothing. */
  async restore(threadId: ThreadId, checkpointId: string, options: RestoreOptions = {}): Promise<Thread> {
    const id = threadIdOf(threadId);
    checkOptions("restore", options, ["values", "next", "expectedRevision"]);
    const { values = {}, next } = options;
    return this.#steer("restore", {
      threadId: id,
      condition: this.#condition(id, options),
      checkpointId: text("A checkpoint id", checkpointId),
      values: Object.fromEntries([...encodeValues(values)].map(([key, data]) => [key, inline(data)])),
      next: names("next", next) && { nodes: next },
      preview: previewOf(values),
    });
  }

  /** Names the head, or the checkpoint that is given, and keeps it from pruning. The revision stays. */
  async tag(threadId: ThreadId, name: string, options: { checkpointId?: string } = {}): Promise<Thread> {
    checkOptions("tag", options, ["checkpointId"]);
    const checkpointId = optionalText("checkpointId", options.checkpointId);
    return this.#steer("tag", { threadId: threadIdOf(threadId), name: text("A tag", name), checkpointId });
  }

  async untag(threadId: ThreadId, name: string): Promise<Thread> {
    return this.#steer("untag", { threadId: threadIdOf(threadId), name: text("A tag", name) });
  }

  /** Keeps all of the thread from expiry, keep-last and every removal. It takes admin access, as lifting does. */
  async hold(threadId: ThreadId, reason: string): Promise<Thread> {
    return this.#steer("placeHold", { threadId: threadIdOf(threadId), reason: text("A reason", reason) });
  }

  async liftHold(threadId: ThreadId): Promise<Thread> {
    return this.#steer("liftHold", { threadId: threadIdOf(threadId) });
  }

  /** The open interrupts, in the order in which they were asked. It reads no state. */
  async interrupts(threadId: ThreadId): Promise<Interrupt[]> {
    const request = { threadId: threadIdOf(threadId), withInterrupts: true };
    await this.#session.outbox.flushThread(request.threadId);
    const { threads } = await this.#session.connection.call("listThreads", request);
    return threads.flatMap((row) => row.interrupts.map(interruptOf));
  }

  /** Stores an answer beside an open interrupt. It resumes nothing, and a second one is a ConflictError. */
  async answer(
    threadId: ThreadId,
    interruptId: string,
    value: unknown,
    options: Conditional & { by?: string } = {},
  ): Promise<void> {
    const id = threadIdOf(threadId);
    checkOptions("answer", options, ["expectedRevision", "by"]);
    await this.#session.connection.call("answer", {
      threadId: id,
      interruptId: text("An interrupt's id", interruptId),
      value: inline(encode(value)),
      expectedRevision: this.#condition(id, options).expectedRevision,
      by: optionalText("by", options.by),
    });
  }

  /** Erases every thread that matches, one at a time, and returns the count. `idleFor` spares exempt threads. */
  async deleteThreads(query: ThreadQuery): Promise<number> {
    checkOptions("deleteThreads", query, QUERY);
    const { labels = {}, status, idleFor } = query;
    if (!Object.keys(labels).length && status === undefined && idleFor === undefined) {
      throw new InvalidArgumentError("deleteThreads needs labels, a status or idleFor.");
    }
    let deleted = 0;
    const held = new Set<string>();
    let damage: DataLossError | undefined;
    // A thread that is written meanwhile moves to the front of the list, or stops matching.
    for (let again = true; again; ) {
      [again, damage] = [false, undefined];
      try {
        for await (const { id, revision, ttl } of this.listThreads({ labels, status, idleFor })) {
          if (held.has(id) || (idleFor !== undefined && ttl === 0)) continue;
          try {
            if (await this.delete(id, { expectedRevision: revision })) deleted++;
          } catch (error) {
            if (error instanceof HeldError) held.add(id);
            else if (!(error instanceof ConflictError)) throw error;
          }
          again = true;
        }
      } catch (error) {
        if (!(error instanceof DataLossError)) throw error;
        damage = error;
      }
    }
    if (damage) throw new DataLossError(`The erasure is incomplete, with ${deleted} deleted. ${damage.message}`);
    if (held.size) {
      throw new HeldError(`${held.size} of the threads stay, since they are on hold. ${deleted} others were erased.`);
    }
    return deleted;
  }

  /** Changes labels and retention. The revision stays. */
  async updateThread(
    threadId: ThreadId,
    changes: ThreadChanges & { removeLabels?: string[]; resetRetention?: boolean },
  ): Promise<Thread> {
    checkOptions("updateThread", changes, [...CHANGES, "removeLabels", "resetRetention"]);
    const [removeLabels, resetRetention] = [names("removeLabels", changes.removeLabels), changes.resetRetention];
    const request = { threadId: threadIdOf(threadId), changes: wireChanges(changes), removeLabels, resetRetention };
    return threadOf((await this.#session.connection.call("updateThread", request)).thread);
  }

  /** Removes part of a thread's history, and returns how many checkpoints went. */
  async prune(threadId: ThreadId, options: PruneOptions): Promise<number> {
    const id = threadIdOf(threadId);
    checkOptions("prune", options, ["keepLast", "runIds", "released", "dryRun"]);
    const { released, dryRun: validateOnly } = options;
    const runIds = names("runIds", options.runIds);
    const request = { threadId: id, keepLast: count("keepLast", options.keepLast), runIds, released, validateOnly };
    await this.#session.outbox.flushThread(id);
    const answer = await this.#session.connection.call("prune", { ...request, condition: this.#condition(id, {}) });
    return Number(answer.removedCheckpoints);
  }

  /** Archives the history, so that the thread reads as empty. Returns the generation that has it, or 0. */
  async release(threadId: ThreadId, options: Conditional = {}): Promise<number> {
    const id = threadIdOf(threadId);
    checkOptions("release", options, ["expectedRevision"]);
    await this.#session.outbox.flushThread(id);
    const request = { threadId: id, condition: this.#condition(id, options) };
    return (await this.#session.unanswered.call("release", request)).generation;
  }

  /** Holds the thread while `work` runs. Only writes that `work` makes through this client are accepted meanwhile. */
  async lease<T>(threadId: ThreadId, work: (lease: Lease) => T | Promise<T>, options: LeaseOptions = {}): Promise<T> {
    return this.#session.leases.hold(threadIdOf(threadId), work, options);
  }

  /** Runs `effect` unless the thread has a receipt under `key`, and returns its recorded result. */
  async once<T>(
    threadId: ThreadId,
    key: string,
    effect: (idempotencyKey: string) => T | Promise<T>,
    options: OnceOptions<T> = {},
  ): Promise<T> {
    return once(this.#session, codecOf({}), threadIdOf(threadId), key, effect, options);
  }

  /** Lets writes in flight land, and closes the connection. */
  close(): Promise<void> {
    return this.#session.close();
  }

  async #steer<M extends "undo" | "restore" | "tag" | "untag" | "placeHold" | "liftHold">(
    name: M,
    request: Request<M> & { threadId: string },
  ) {
    await this.#session.outbox.flushThread(request.threadId);
    return threadOf(((await this.#session.connection.call(name, request)) as Response<"undo" | "tag">).thread);
  }

  #condition(threadId: string, { expectedRevision }: Conditional) {
    const revision = count("expectedRevision", expectedRevision, Number.MAX_SAFE_INTEGER);
    const leaseId = this.#session.leases.idFor(threadId);
    return { expectedRevision: revision === undefined ? undefined : BigInt(revision), leaseId };
  }
}
