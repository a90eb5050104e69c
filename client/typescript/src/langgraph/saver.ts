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
import { Status, type Checkpoint as StoredCheckpoint } from "../contract.js";
import { AlreadyExistsError, DataLossError, HandoffError, InvalidArgumentError } from "../errors.js";
import type { Lease, LeaseOptions } from "../session/leases.js";
import type { Changes, Save } from "../session/outbox.js";
import { type OnceOptions, once } from "../session/receipts.js";
import { CLIENT_OPTIONS, type ClientOptions, Session, threadIdOf } from "../session/session.js";
import { inline } from "../session/sharing.js";
import {
  CHANGES,
  type ForkOptions,
  fork,
  type Thread,
  type ThreadChanges,
  type ThreadId,
  wireChanges,
  wireLabels,
} from "../threads.js";
import { warnOnce } from "../warnings.js";
import { INTERRUPT_ID } from "./declare.js";
import { Descriptions } from "./describe.js";
import { checkExpected, expectedOf, expecting, revisionOf, snapshotConfig } from "./expect.js";
import { isNested, startAfresh } from "./internals.js";
import { configFor, Loader } from "./load.js";
import type { Run } from "./run.js";
import { currentLoop, Runs } from "./runs.js";
import { type Destination, encodeCheckpoint, encodeMetadata, encodeTask, positionOf } from "./save.js";
import { Starter } from "./start.js";
import { leadsToNode, NULL_TASK } from "./tasks.js";
import { Values } from "./values.js";

type Labels = string[] | ((config: RunnableConfig) => Record<string, string>);

export interface RemoteSaverOptions extends ClientOptions, Omit<ThreadChanges, "labels"> {
  /** What becomes of the second of two overlapping runs: a ConflictError (the default), or a branch. */
  onConflict?: "error" | "branch";
  /** The keys of `configurable`, `metadata` or `context` that label a run's thread, or a function that gives labels. */
  labels?: Labels;
  /** As `labels`, but the first value stays, whatever a later run has. Use it for a thread's owner. */
  fixedLabels?: Labels;
  /** Every state value and write goes through it. Other languages cannot read them then. */
  serde?: SerializerProtocol;
  /** The keys to leave out of stored metadata. `updateState` can copy the config's `metadata` there. */
  excludeMetadata?: string[];
}

const threadOf = (config: RunnableConfig) => threadIdOf(config.configurable?.thread_id);
const namespaceOf = (config: RunnableConfig): string => config.configurable?.checkpoint_ns ?? "";

function rootThreadOf(call: string, config: RunnableConfig): string {
  if (!namespaceOf(config)) return threadOf(config);
  throw new InvalidArgumentError(`${call} takes a config of the root graph, and brings its subgraphs along.`);
}

const headConfig = ({ id, headId = "", revision }: Thread) => snapshotConfig(configFor(id, "", headId), revision);

function labelsOf(labels: Labels = [], config: RunnableConfig & { context?: Record<string, unknown> }) {
  if (!Array.isArray(labels)) return wireLabels(labels(config));
  // A host may fill a key that it knows with empty text, which must not hide the caller's value.
  const found = labels.flatMap((key) => {
    const values = [config.configurable, config.metadata, config.context].map((source) => source?.[key]);
    const value = values.find((value) => value != null && value !== "");
    return value === undefined ? [] : [[key, String(value)]];
  });
  return wireLabels(Object.fromEntries(found));
}

/**
 * Whether a subgraph that keeps its state has loaded an earlier call's checkpoint. If the graph around it resumes, as
 * a fork or an undone thread does, LangGraph would take that for this call's, and skip the subgraph with its approvals.
 * Only after `updateState` can it really be this call's.
 */
function isBetweenCalls({ owner, restored, next }: StoredCheckpoint, config: RunnableConfig, run: Run): boolean {
  if (!isNested(config) || !owner?.persistent) return false;
  const isEarlier = !Object.values(config.configurable?.checkpoint_map ?? {}).includes(owner.checkpointId);
  const origin = run.positions.get("")?.origin;
  return restored || (isEarlier && (origin === "restore" || (!next.length && origin !== "update")));
}

/** LangGraph's types ask for a saver with numeric versions, although it runs with text too. */
export class RemoteSaver extends BaseCheckpointSaver {
  /** For threads, labels and pruning, on the same connection and under the same leases. */
  readonly client: Client;
  readonly #session: Session;
  readonly #options: RemoteSaverOptions;
  readonly #values: Values;
  readonly #loader: Loader;
  readonly #runs: Runs;
  readonly #starter: Starter;
  readonly #descriptions: Descriptions;
  /** The last version that was asked for outside any loop that the saver knows. */
  #strayVersion?: string;

  /** @param address `HOST:PORT` or `tls://HOST:PORT`. Default: `CHECKPOINTD_ADDRESS`, or `127.0.0.1:7733`. */
  constructor(address?: string, options: RemoteSaverOptions = {}) {
    const own = ["onConflict", "serde", "excludeMetadata", "fixedLabels"] as const;
    checkOptions("RemoteSaver", options, [...own, ...CHANGES, ...CLIENT_OPTIONS]);
    super(options.serde);
    const { onConflict = "error", labels, fixedLabels, ttl, keepLast } = options;
    if (onConflict !== "error" && onConflict !== "branch") {
      throw new InvalidArgumentError('onConflict must be "error" or "branch".');
    }
    if (typeof labels !== "function") names("labels", labels);
    if (typeof fixedLabels !== "function") names("fixedLabels", fixedLabels);
    names("excludeMetadata", options.excludeMetadata);
    wireChanges({ ttl, keepLast });
    this.#options = { ...options };
    this.#session = new Session(address, options);
    this.client = new Client(address, this.#session);
    this.#values = new Values(options.serde, this.#session.cacheBytes);
    this.#loader = new Loader(this.#session, this.#values);
    this.#runs = new Runs(onConflict === "error", (threadId) => this.#session.leases.idFor(threadId));
    this.#starter = new Starter(this.#session, this.#runs);
    this.#descriptions = new Descriptions(this.#session, this.#loader);
    // A Proxy around the saver would be the `this` of each call, and has none of its private fields.
    for (const name of Object.getOwnPropertyNames(RemoteSaver.prototype).filter((name) => name !== "constructor")) {
      const value = (this[name as keyof this] as () => unknown).bind(this);
      Object.defineProperty(this, name, { value, writable: true, configurable: true });
    }
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (config.configurable?.thread_id === undefined) return undefined;
    const [threadId, namespace] = [threadOf(config), namespaceOf(config)];
    const run = this.#runs.forLoad(config, threadId);
    const isFirst = run.loadedRevision === undefined;
    const get = async () =>
      this.#session.get(threadId, {
        namespace: await this.#loader.namespaces.resolve(threadId, namespace),
        checkpointId: getCheckpointId(config),
        leaseId: isFirst && run.isLoop ? run.leaseId : undefined,
      });
    const { found, revision } = await (isFirst ? this.#starter.start(run, config, get) : get());
    run.observe(revision);
    if (isFirst && run.isLoop && !isNested(config)) {
      // A described graph has a Cleanup besides the user's, and each must see the revision that the other has left.
      let ended = Promise.resolve();
      run.end = (clear, pausedAt) => (ended = ended.then(() => this.#end(run, clear, pausedAt)));
      if (this.#options.fixedLabels) await this.#session.outbox.checkChanges(this.#changes(config, run));
    }
    if (!found) return undefined;
    const loaded = await this.#loader.load(threadId, namespace, found);
    const { tuple, obstacle } = loaded;
    snapshotConfig(tuple.config, revision);
    if (run.isLoop && isBetweenCalls(found.checkpoint, config, run)) startAfresh(config);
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
    const described = run.isLoop && this.#descriptions.of(config);
    if (described) run.graphChange = await this.#descriptions.changeIn(described.graph, found, loaded);
    run.positions.set(namespace, {
      ...positionOf(tuple.checkpoint, found.checkpoint.preview),
      values: tuple.checkpoint.channel_values,
      origin: found.checkpoint.restored ? "restore" : tuple.metadata?.source === "update" ? "update" : undefined,
    });
    return tuple;
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { thread_id: thread, checkpoint_ns: namespace } = config.configurable ?? {};
    const left = count("limit", options.limit) ?? Infinity;
    if (thread === undefined) return yield* this.#listAllThreads(config, options, left);
    const threadId = threadIdOf(thread);
    this.#runs.forgetLoad(threadId);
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
    const changes = this.#changes(config, to.run);
    if (metadata.source === "fork") to.run.refuseIfGraphChanged();
    to.run.graphChange = undefined;
    this.#runs.noteCheckpoint(config, to.run);
    this.#warnIfHidden(metadata, newVersions);
    const encoding = encodeCheckpoint(this.#values, to, getCheckpointId(config), checkpoint, metadata, newVersions);
    const save = encoding.then((checkpoint) => ({ checkpoint, changes }));
    await this.#save(to.run, save).catch((error) => {
      if (!(error instanceof AlreadyExistsError)) throw error;
      const message = `A stored checkpoint cannot be changed (${error.message}). Put the edit under a new id, as its child.`;
      throw new AlreadyExistsError(message);
    });
    return configFor(to.run.threadId, to.namespace, checkpoint.id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath = ""): Promise<void> {
    const to = this.#destination(config);
    const checkpointId = getCheckpointId(config);
    if (!checkpointId) throw new InvalidArgumentError("putWrites needs a config with a checkpoint_id.");
    if (!writes.length) return;
    // These are a Command's writes. One that names a node is a way past those that the graph lacks.
    if (taskId === NULL_TASK && writes.some(([channel]) => leadsToNode(channel))) to.run.graphChange = undefined;
    if (!to.namespace && (taskId === NULL_TASK || INTERRUPT_ID.test(taskId))) to.run.refuseIfGraphChanged();
    const changes = this.#changes(config, to.run);
    const encoding = encodeTask(this.#values, to, checkpointId, writes, taskId, taskPath);
    const save = encoding.then((task) => ({ task, changes }));
    await this.#save(to.run, save);
  }

  async deleteThread(threadId: ThreadId): Promise<void> {
    this.#runs.forgetLoad(threadIdOf(threadId));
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
    const version = `${String(counter).padStart(32, "0")}.${String(randomInt(2 ** 47)).padStart(16, "0")}`;
    if (!currentLoop()) this.#strayVersion = version;
    return version as unknown as number;
  }

  /** Makes an independent thread from the config's checkpoint, or from the head, and returns its config. */
  async fork(config: RunnableConfig, threadId: ThreadId, options: ForkOptions = {}): Promise<RunnableConfig> {
    checkOptions("fork", options, ["scope", "labels"]);
    if (namespaceOf(config)) throw new InvalidArgumentError("Fork a checkpoint of the root graph, not of a subgraph.");
    const checkpointId = options.scope === "thread" ? undefined : getCheckpointId(config);
    const { id } = await fork(this.#session, threadOf(config), threadId, { ...options, checkpointId });
    return { configurable: { thread_id: id } };
  }

  /** Goes back to the state before the last run, and returns the new head's config. It takes a config from `expect`. */
  async undo(config: RunnableConfig): Promise<RunnableConfig> {
    const threadId = rootThreadOf("undo", config);
    const expected = expectedOf(config, threadId);
    this.#runs.forgetLoad(threadId);
    if (!expected) return headConfig(await this.client.undo(threadId));
    await this.#session.outbox.flushThread(threadId);
    const { revision = 0, headId = "" } = (await this.client.getThread(threadId)) ?? {};
    checkExpected(expected, revision, headId);
    return headConfig(await this.client.undo(threadId, { expectedRevision: revision }));
  }

  /** Makes the state of the config's checkpoint the thread's, and returns the new head's config. */
  async restore(config: RunnableConfig, options: { expectedRevision?: number } = {}): Promise<RunnableConfig> {
    checkOptions("restore", options, ["expectedRevision"]);
    const [threadId, checkpointId] = [rootThreadOf("restore", config), getCheckpointId(config)];
    if (!checkpointId)
      throw new InvalidArgumentError("restore needs a config with a checkpoint id, such as a snapshot's.");
    this.#runs.forgetLoad(threadId);
    return headConfig(await this.client.restore(threadId, checkpointId, options));
  }

  /**
   * Stores a compiled graph's nodes and edges with its threads, marks those that stop at a breakpoint as interrupted,
   * and refuses to resume at a node that it lacks. It adds to the graph's own config, so call it before `withConfig`.
   */
  describe(graph: object): void {
    this.#descriptions.add(graph);
  }

  /**
   * Returns a config that runs or updates the thread only if it is still as this snapshot's config shows it, and no
   * other such run is acting on it. A snapshot's own config knows its revision. One that was rebuilt from ids compares
   * only the head, unless you give the revision too.
   */
  expect(config: RunnableConfig, options: { revision?: number } = {}): RunnableConfig {
    checkOptions("expect", options, ["revision"]);
    return expecting(config, threadOf(config), options.revision);
  }

  /** Returns the revision at which this snapshot's config was read, for a page to send back to `expect`. */
  revision(config: RunnableConfig): number {
    return revisionOf(config);
  }

  /** Holds the config's thread while `work` runs. Any other run on it is refused before a node runs. */
  async lease<T>(config: RunnableConfig, work: (lease: Lease) => T | Promise<T>, options?: LeaseOptions): Promise<T> {
    return this.client.lease(threadOf(config), work, options);
  }

  /** Call it in a node. It runs `effect` unless the thread has a receipt under `key`, and returns its recorded result. */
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

  /** A damaged thread hides no other: its error is thrown after the rest have been listed. */
  async *#listAllThreads(config: RunnableConfig, options: CheckpointListOptions, limit: number) {
    let [left, damaged] = [limit, [] as string[]];
    for await (const { threadId } of this.#session.threads({})) {
      const inThread = { configurable: { ...config.configurable, thread_id: threadId } };
      try {
        for await (const tuple of this.list(inThread, { ...options, limit: left === Infinity ? undefined : left })) {
          left--;
          yield tuple;
        }
      } catch (error) {
        if (!(error instanceof DataLossError)) throw error;
        damaged.push(`${JSON.stringify(threadId)}: ${error.message}`);
      }
      if (!left) break;
    }
    if (!damaged.length) return;
    throw new DataLossError(`The listing is incomplete for ${damaged.length} of the threads, such as ${damaged[0]}`);
  }

  async #save(run: Run, save: Promise<Save>): Promise<void> {
    const answer = this.#session.outbox.save(run.threadId, run, save);
    await (run.claim ? run.claim.track(save, answer) : answer);
  }

  async #end(run: Run, clear: boolean, interruptedAt?: string): Promise<void> {
    try {
      if (run.savedRevision === undefined || run.failure || run.isCleared) return;
      if (clear) {
        await this.#session.delete(run.threadId, BigInt(run.savedRevision));
        run.isCleared = true;
      } else if (interruptedAt) {
        const task = { checkpointId: interruptedAt, status: Status.INTERRUPTED, runId: run.id, writes: [] };
        await this.#session.outbox.save(run.threadId, run, { task });
      }
    } finally {
      await run.claim?.release();
    }
  }

  /** A stray version in a loop's checkpoint shows that the saver does not know that loop. */
  #warnIfHidden(metadata: CheckpointMetadata, newVersions: ChannelVersions = {}): void {
    if (!this.#strayVersion || !Object.values(newVersions).includes(this.#strayVersion)) return;
    this.#strayVersion = undefined;
    if (metadata.source !== "loop") return;
    warnOnce(
      "wrapper",
      "A wrapper around the saver hides the run from it. Overlapping runs or edits may go unnoticed, a cancelled run " +
        "may write late, a refused run may go on to its end, and Cleanup and run ids may be off. expect needs all of " +
        "configurable, and without the rest of the config its claim lasts at most 8 seconds. " +
        "Have the wrapper pass the whole config on, and call getTuple before its first await.",
    );
  }

  #destination(config: RunnableConfig): Destination {
    const threadId = threadOf(config);
    const run = this.#runs.forSave(config, threadId);
    if (!run.isLoop) this.#starter.beforeEdit(run, config);
    const stored = (namespace: string) => this.#loader.namespaces.stored(threadId, namespace);
    const earlierSaves = () => this.#session.outbox.queued(threadId);
    return {
      run,
      namespace: namespaceOf(config),
      stored,
      earlierSaves,
      excludeMetadata: this.#options.excludeMetadata ?? [],
    };
  }

  #changes(config: RunnableConfig, run: Run): Changes {
    const { labels, fixedLabels, ttl, keepLast } = this.#options;
    const { retention } = wireChanges({ ttl, keepLast }) ?? {};
    const graph = run.hasSaved ? undefined : this.#descriptions.of(config)?.shape;
    return { labels: labelsOf(labels, config), fixedLabels: labelsOf(fixedLabels, config), retention, graph };
  }
}
