import { checkOptions, count, names } from "./arguments.js";
import { type Duration, milliseconds, wireDuration } from "./durations.js";
import { decode, decodeInto } from "./encoding/decoder.js";
import { encode, encodeEntry } from "./encoding/encoder.js";
import { isPlainObject } from "./encoding/types.js";
import { ConflictError, DataLossError, InvalidArgumentError } from "./errors.js";
import type { Lease, LeaseOptions } from "./session/leases.js";
import { codecOf, type OnceOptions, once } from "./session/receipts.js";
import { CLIENT_OPTIONS, type ClientOptions, type Fetched, Session, threadIdOf } from "./session/session.js";
import { inline } from "./session/sharing.js";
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
import type { Response } from "./transport/connection.js";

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

export interface PruneOptions {
  keepLast?: number;
  runIds?: string[];
  /** Remove the released generations. */
  released?: boolean;
  /** Only count. */
  dryRun?: boolean;
}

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
    if (!isPlainObject(values)) throw new InvalidArgumentError("The values of a checkpoint must be a plain object.");
    if (Object.hasOwn(values, "__proto__")) throw new InvalidArgumentError("A key of the state cannot be __proto__.");
    const checkpoint = {
      parentId: options.parentId,
      next: names("next", options.next),
      status: wireStatus(options.status),
      values: new Map(Object.keys(values).map((key) => [key, encodeEntry(values, key, {})])),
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
  async *listThreads(options: ThreadQuery & { limit?: number } = {}): AsyncGenerator<Thread> {
    checkOptions("listThreads", options, [...QUERY, "limit"]);
    const { labels, status, idleFor, limit } = options;
    const idle = idleFor === undefined ? undefined : wireDuration(milliseconds("idleFor", idleFor));
    const query = { labels: wireLabels(labels), status: wireStatus(status), idleFor: idle };
    for await (const thread of this.#session.threads(query, count("limit", limit))) yield threadOf(thread);
  }

  /** Erases every thread that matches, one at a time, and returns the count. `idleFor` spares exempt threads. */
  async deleteThreads(query: ThreadQuery): Promise<number> {
    checkOptions("deleteThreads", query, QUERY);
    const { labels = {}, status, idleFor } = query;
    if (!Object.keys(labels).length && status === undefined && idleFor === undefined) {
      throw new InvalidArgumentError("deleteThreads needs labels, a status or idleFor.");
    }
    let deleted = 0;
    let damage: DataLossError | undefined;
    // A thread that is written meanwhile moves to the front of the list, or stops matching.
    for (let again = true; again; ) {
      [again, damage] = [false, undefined];
      try {
        for await (const { id, revision, ttl } of this.listThreads({ labels, status, idleFor })) {
          if (idleFor !== undefined && ttl === 0) continue;
          try {
            if (await this.delete(id, { expectedRevision: revision })) deleted++;
          } catch (error) {
            if (!(error instanceof ConflictError)) throw error;
          }
          again = true;
        }
      } catch (error) {
        if (!(error instanceof DataLossError)) throw error;
        damage = error;
      }
    }
    if (damage) throw new DataLossError(`The erasure is incomplete, with ${deleted} deleted. ${damage.message}`);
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

  #condition(threadId: string, { expectedRevision }: Conditional) {
    const revision = count("expectedRevision", expectedRevision, Number.MAX_SAFE_INTEGER);
    const leaseId = this.#session.leases.idFor(threadId);
    return { expectedRevision: revision === undefined ? undefined : BigInt(revision), leaseId };
  }
}
