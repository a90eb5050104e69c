import { randomInt } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  getCheckpointId,
  type PendingWrite,
  type SerializerProtocol,
} from "@langchain/langgraph-checkpoint";
import { checkOptions, count, names } from "../arguments.js";
import { Client } from "../client.js";
import { Status } from "../contract.js";
import { HandoffError, InvalidArgumentError } from "../errors.js";
import type { Lease, LeaseOptions } from "../session/leases.js";
import { type OnceOptions, once } from "../session/receipts.js";
import { CLIENT_OPTIONS, type ClientOptions, Session, threadIdOf } from "../session/session.js";
import { inline } from "../session/sharing.js";
import { CHANGES, type ForkOptions, fork, type ThreadChanges, type ThreadId, wireChanges } from "../threads.js";
import { checkExpected, expecting, revisionOf, snapshotConfig } from "./expect.js";
import { configFor, Loader } from "./load.js";
import { isNested, type Run, Runs } from "./runs.js";
import { type Destination, encodeCheckpoint, encodeMetadata, encodeTask, nextNodes } from "./save.js";
import { Values } from "./values.js";

export interface RemoteSaverOptions extends ClientOptions, Omit<ThreadChanges, "labels"> {
  /** What becomes of the second of two overlapping runs: a ConflictError (the default), or a branch. */
  onConflict?: "error" | "branch";
  /** The keys of `configurable` or `metadata` that label a run's thread, or a function that gives the labels. */
  labels?: string[] | ((config: RunnableConfig) => Record<string, string>);
  /** Every state value and write goes through it. Other languages cannot read them then. */
  serde?: SerializerProtocol;
}

const threadOf = (config: RunnableConfig) => threadIdOf(config.configurable?.thread_id);
const namespaceOf = (config: RunnableConfig): string => config.configurable?.checkpoint_ns ?? "";

/** LangGraph's types ask for a saver with numeric versions, although it runs with text too. */
export class RemoteSaver extends BaseCheckpointSaver {
  /** For threads, labels and pruning, on the same connection and under the same leases. */
  readonly client: Client;
  readonly #session: Session;
  readonly #options: RemoteSaverOptions;
  readonly #values: Values;
  readonly #loader: Loader;
  readonly #runs: Runs;

  /** @param address `HOST:PORT` or `tls://HOST:PORT`. Default: `CHECKPOINTD_ADDRESS`, or `127.0.0.1:7733`. */
  constructor(address?: string, options: RemoteSaverOptions = {}) {
    checkOptions("RemoteSaver", options, ["onConflict", "serde", ...CHANGES, ...CLIENT_OPTIONS]);
    super(options.serde);
    const { onConflict = "error", labels, ttl, keepLast } = options;
    if (onConflict !== "error" && onConflict !== "branch") {
      throw new InvalidArgumentError('onConflict must be "error" or "branch".');
    }
    if (typeof labels !== "function") names("labels", labels);
    wireChanges({ ttl, keepLast });
    this.#options = { ...options };
    this.#session = new Session(address, options);
    this.client = new Client(address, this.#session);
    this.#values = new Values(options.serde, this.#session.cacheBytes);
    this.#loader = new Loader(this.#session, this.#values);
    this.#runs = new Runs(onConflict === "error", (threadId) => this.#session.leases.idFor(threadId));
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (config.configurable?.thread_id === undefined) return undefined;
    const [threadId, namespace] = [threadOf(config), namespaceOf(config)];
    const run = this.#runs.forLoad(config, threadId);
    const isFirst = run.revision === undefined;
    // People resume straight from a stream's interrupt, which comes before its write has landed.
    if (isFirst) await this.#session.outbox.flushThread(threadId);
    const { found, revision, headId } = await this.#session.get(threadId, {
      namespace: await this.#loader.namespaces.resolve(threadId, namespace),
      checkpointId: getCheckpointId(config),
      leaseId: isFirst && run.isLoop ? run.leaseId : undefined,
    });
    if (isFirst) {
      run.revision = revision;
      checkExpected(config, run, headId);
      if (run.isLoop && !isNested(config)) run.end = (clear, interruptedAt) => this.#end(run, clear, interruptedAt);
    }
    if (!found) return undefined;
    const { tuple, obstacle } = await this.#loader.load(threadId, namespace, found);
    snapshotConfig(tuple.config, revision);
    // A run that names an older checkpoint then loads the latest too, only to compare their ids.
    if (run.positions.has(namespace)) return tuple;
    if (run.isLoop && obstacle) {
      const writer = found.checkpoint.runtime || "a plain client";
      throw new HandoffError(
        `LangGraph.js cannot continue checkpoint ${tuple.checkpoint.id}, written by ${writer}: ${obstacle}. ` +
          "No node has run. Continue it where it was written, or move it on with updateState.",
      );
    }
    // LangGraph.js drops the input of a run whose id the checkpoint has. With its own savers, none has.
    if (run.isLoop) delete (tuple.metadata as { run_id?: string }).run_id;
    run.positions.set(namespace, { values: tuple.checkpoint.channel_values, next: nextNodes(tuple.checkpoint) });
    return tuple;
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id: thread, checkpoint_ns: namespace } = config.configurable ?? {};
    let left = count("limit", options.limit) ?? Infinity;
    if (thread === undefined) {
      for await (const { threadId } of this.#session.threads({})) {
        const inThread = { configurable: { ...config.configurable, thread_id: threadId } };
        for await (const tuple of this.list(inThread, { ...options, limit: left === Infinity ? undefined : left })) {
          left--;
          yield tuple;
        }
        if (!left) return;
      }
      return;
    }
    const threadId = threadIdOf(thread);
    await this.#session.outbox.flushThread(threadId);
    const only = getCheckpointId(config);
    const query = {
      namespace: namespace === undefined ? undefined : await this.#loader.namespaces.resolve(threadId, namespace),
      beforeId: options.before && getCheckpointId(options.before),
      filter: options.filter && inline(encodeMetadata(options.filter)),
      omitState: only !== "",
    };
    for await (const listed of this.#session.list(threadId, query, only && left ? Infinity : left)) {
      const { id: checkpointId, namespace: stored } = listed.checkpoint;
      if (only && checkpointId !== only) continue;
      const found = only ? (await this.#session.get(threadId, { namespace: stored, checkpointId })).found : listed;
      const loaded = found && (await this.#loader.load(threadId, namespace ?? stored, found));
      if (loaded) yield { ...loaded.tuple, config: snapshotConfig(loaded.tuple.config, listed.revision) };
      if (only) return;
    }
  }

  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const to = this.#destination(config);
    const changes = this.#changes(config);
    const encoding = encodeCheckpoint(this.#values, to, getCheckpointId(config), checkpoint, metadata, newVersions);
    await this.#session.outbox.save(
      to.run.threadId,
      to.run,
      encoding.then((checkpoint) => ({ checkpoint, changes })),
    );
    return configFor(to.run.threadId, to.namespace, checkpoint.id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath = ""): Promise<void> {
    const to = this.#destination(config);
    const checkpointId = getCheckpointId(config);
    if (!checkpointId) throw new InvalidArgumentError("putWrites needs a config with a checkpoint_id.");
    if (!writes.length) return;
    const changes = this.#changes(config);
    const encoding = encodeTask(this.#values, to, checkpointId, writes, taskId, taskPath);
    await this.#session.outbox.save(
      to.run.threadId,
      to.run,
      encoding.then((task) => ({ task, changes })),
    );
  }

  async deleteThread(threadId: ThreadId): Promise<void> {
    await this.client.delete(threadId);
  }

  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const { config, channels } = options;
    if (!channels.length) return {};
    return this.#loader.deltas(threadOf(config), namespaceOf(config), getCheckpointId(config), channels);
  }

  /** Versions are text, in the form that Python uses. A thread that came with numbers keeps them: the two do not compare. */
  override getNextVersion(current: number | string | undefined): number {
    // Saves are in the background. This is called at every step, so it is where a refused run can be stopped.
    const failure = this.#runs.failure();
    if (failure) throw failure;
    if (typeof current === "number") return current + 1;
    const counter = BigInt(current?.split(".")[0] ?? 0) + 1n;
    return `${String(counter).padStart(32, "0")}.${String(randomInt(2 ** 47)).padStart(16, "0")}` as unknown as number;
  }

  /** Makes an independent thread from the config's checkpoint, or from the head, and returns its config. */
  async fork(config: RunnableConfig, threadId: ThreadId, options: ForkOptions = {}): Promise<RunnableConfig> {
    checkOptions("fork", options, ["scope", "labels"]);
    if (namespaceOf(config)) throw new InvalidArgumentError("Fork a checkpoint of the root graph, not of a subgraph.");
    const checkpointId = options.scope === "thread" ? undefined : getCheckpointId(config);
    const { id } = await fork(this.#session, threadOf(config), threadId, { ...options, checkpointId });
    return { configurable: { thread_id: id } };
  }

  /**
   * A config that runs or updates the thread only if it is still as this snapshot's config shows it. A snapshot's own
   * config knows its revision. One that was rebuilt from ids compares only the head, unless you give the revision too.
   */
  expect(config: RunnableConfig, options: { revision?: number } = {}): RunnableConfig {
    checkOptions("expect", options, ["revision"]);
    return expecting(config, threadOf(config), options.revision);
  }

  /** The revision at which this snapshot's config was read: for a page to send back to `expect`. */
  revision(config: RunnableConfig): number {
    return revisionOf(config);
  }

  /** Holds the config's thread while `work` runs. Any other run on it is refused before a node runs. */
  async lease<T>(config: RunnableConfig, work: (lease: Lease) => T | Promise<T>, options?: LeaseOptions): Promise<T> {
    return this.client.lease(threadOf(config), work, options);
  }

  /** In a node: runs `effect` unless the thread has a receipt under `key`, and returns its recorded result. */
  async once<T>(
    config: RunnableConfig,
    key: string,
    effect: (idempotencyKey: string) => T | Promise<T>,
    options: OnceOptions<T> = {},
  ): Promise<T> {
    const threadId = threadOf(config);
    // A run that has lost a race learns it here, before its effect.
    await this.#session.outbox.flushThread(threadId);
    const failure = this.#runs.failure();
    if (failure) throw failure;
    const codec = {
      encode: (value: unknown) => this.#values.encode(threadId, { value }, "value"),
      decode: (data: Uint8Array) => this.#values.decode(threadId, {}, "value", data),
    };
    return once(this.#session, codec, threadId, key, effect, options);
  }

  /** Lets saves in flight land, and closes the connection. */
  close(): Promise<void> {
    return this.#session.close();
  }

  async #end(run: Run, clear: boolean, interruptedAt?: string): Promise<void> {
    if (run.savedRevision === undefined) return;
    if (clear) await this.#session.delete(run.threadId, run.savedRevision);
    else if (interruptedAt) {
      const task = { checkpointId: interruptedAt, status: Status.INTERRUPTED, runId: run.id, writes: [] };
      await this.#session.outbox.save(run.threadId, run, { task });
    }
  }

  #destination(config: RunnableConfig): Destination {
    const threadId = threadOf(config);
    const stored = (namespace: string) => this.#loader.namespaces.stored(threadId, namespace);
    return { run: this.#runs.forSave(config, threadId), namespace: namespaceOf(config), stored };
  }

  #changes(config: RunnableConfig) {
    const { labels = [], ttl, keepLast } = this.#options;
    if (!Array.isArray(labels)) return wireChanges({ labels: labels(config), ttl, keepLast });
    const found = labels.map((key) => [key, config.configurable?.[key] ?? config.metadata?.[key]]);
    const given = found.filter(([, value]) => value != null).map(([key, value]) => [key, String(value)]);
    return wireChanges({ labels: Object.fromEntries(given), ttl, keepLast });
  }
}
