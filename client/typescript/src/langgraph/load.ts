/** The contract's checkpoints, as LangGraph.js wants them. */
import { timestampDate } from "@bufbuild/protobuf/wkt";
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  maxChannelVersion,
  TASKS,
} from "@langchain/langgraph-checkpoint";
import type { Value } from "../contract.js";
import { damaged } from "../encoding/msgpack.js";
import { isPlainObject } from "../encoding/types.js";
import type { Fetched, Session } from "../session/session.js";
import { followEdit } from "./edits.js";
import { type Adapted, adapt, FIRST_VERSION, type StoredTask, schedule } from "./handoff/adapt.js";
import { Namespaces } from "./handoff/namespaces.js";
import type { Values } from "./values.js";

type Fields = Record<string, unknown>;

export interface Loaded extends Adapted {
  tuple: CheckpointTuple;
}

export function configFor(threadId: string, namespace: string, checkpointId: string) {
  return { configurable: { thread_id: threadId, checkpoint_ns: namespace, checkpoint_id: checkpointId } };
}

/** Another language names the enclosing graphs by its own task ids. They are the prefixes of our namespace. */
function renameParents(parents: Record<string, string>, namespace: string): Record<string, string> {
  const parts = namespace.split("|");
  const rename = (parent: string) => {
    const ours = parts.slice(0, parent.split("|").length).join("|");
    const names = (one: string) => one.replace(/:[^|]*/g, ":");
    return parent && names(ours) === names(parent) ? ours : parent;
  };
  return Object.fromEntries(Object.entries(parents).map(([parent, id]) => [rename(parent), id]));
}

export class Loader {
  readonly namespaces: Namespaces;

  constructor(
    private readonly session: Session,
    private readonly values: Values,
  ) {
    this.namespaces = new Namespaces(session);
  }

  async load(threadId: string, namespace: string, fetched: Fetched): Promise<Loaded> {
    const { id, parentId, metadata: storedMetadata } = fetched.checkpoint;
    const decoded = storedMetadata ? await this.#decode(threadId, fetched, storedMetadata) : {};
    if (!isPlainObject(decoded)) throw damaged("its metadata is not a map");
    const metadata = decoded as CheckpointMetadata;
    const [checkpoint, isLangGraphs] = await this.#checkpoint(threadId, fetched);
    let obstacle: string | undefined;
    if (!isLangGraphs) {
      obstacle = schedule(checkpoint, fetched.checkpoint.next) ?? (await this.#jvmSubgraph(threadId, fetched));
      metadata.source ??= "loop";
      if (!Number.isInteger(metadata.step)) metadata.step = 0;
      metadata.parents = {};
    } else if (namespace && metadata.parents) metadata.parents = renameParents(metadata.parents, namespace);
    if (checkpoint.v < 4 && parentId) await this.#migrateSends(threadId, fetched, checkpoint);

    const adapted = await adapt(checkpoint, await this.#attempts(threadId, fetched), {
      threadId,
      namespace,
      step: (metadata.step ?? 0) + 1,
      namespaces: this.namespaces,
      subgraph: async (inner) => {
        const { found } = await this.session.get(threadId, {
          namespace: await this.namespaces.resolve(threadId, inner),
        });
        return found && this.load(threadId, inner, found);
      },
    });
    const { pendingWrites } = adapted;
    const tuple: CheckpointTuple = { config: configFor(threadId, namespace, id), checkpoint, metadata, pendingWrites };
    if (parentId) tuple.parentConfig = configFor(threadId, namespace, parentId);
    return { ...adapted, obstacle: obstacle ?? adapted.obstacle, tuple };
  }

  async deltas(threadId: string, namespace: string, checkpointId: string, keys: string[]) {
    const histories = new Map(keys.map((key): [string, DeltaChannelHistory] => [key, { writes: [] }]));
    const stored = await this.namespaces.resolve(threadId, namespace);
    for await (const ancestor of this.session.deltas(threadId, { namespace: stored, checkpointId, keys })) {
      for (const { id, writes } of (await this.#attempts(threadId, ancestor)).reverse()) {
        for (const [key, value] of writes.reverse()) histories.get(key)?.writes.push([id, key, value]);
      }
      for (const [key, value] of Object.entries(ancestor.checkpoint.values)) {
        const history = histories.get(key);
        if (history) history.seed = await this.#decode(threadId, ancestor, value);
      }
    }
    for (const { writes } of histories.values()) writes.reverse();
    return Object.fromEntries(histories);
  }

  #decode(threadId: string, { incoming }: Fetched, value: Value | undefined, channel = "value"): Promise<unknown> {
    if (!value) throw damaged("the answer leaves it out");
    return this.values.decode(threadId, {}, channel, incoming.bytes(value));
  }

  /** A JVM runtime names a subgraph's namespace after its node. LangGraph would start that subgraph over. */
  async #jvmSubgraph(threadId: string, { checkpoint }: Fetched): Promise<string | undefined> {
    const [node] = checkpoint.next;
    if (!node || checkpoint.namespace || !["spring-ai-alibaba", "langgraph4j"].includes(checkpoint.runtime)) return;
    const inner = (await this.session.get(threadId, { namespace: node })).found?.checkpoint;
    const isLive = inner?.next.length && inner.owner?.checkpointId === checkpoint.id;
    return isLive ? `it stopped inside the subgraph ${node}` : undefined;
  }

  async #checkpoint(threadId: string, fetched: Fetched): Promise<[Checkpoint, boolean]> {
    const { id, values, runtimeValues, runtime, createTime, restored, edited, nextPicked, next } = fetched.checkpoint;
    const { checkpoint: storedFields, ...control } = runtime.startsWith("langgraph-") ? runtimeValues : ({} as never);
    const channels: Fields = {};
    // A map's order does not survive the wire. Sorted, the state at least reads the same each time.
    const entries = Object.entries({ ...values, ...control }).sort(([left], [right]) => (left < right ? -1 : 1));
    for (const [channel, value] of entries) {
      await this.values.decode(threadId, channels, channel, fetched.incoming.bytes(value));
    }
    const ts = (createTime ? timestampDate(createTime) : new Date(0)).toISOString();
    const blank = { v: 4, id, ts, channel_values: channels, channel_versions: {}, versions_seen: {} };
    if (!storedFields) return [blank, false];
    const fields = await this.#decode(threadId, fetched, storedFields);
    if (!isPlainObject(fields)) throw damaged("its LangGraph fields are not a map");
    const { updated_channels: _, transcripts: __, ...shared } = fields;
    const checkpoint: Checkpoint = { ...blank, ...shared, ...(restored && { ts }) };
    if (edited) followEdit(checkpoint, nextPicked ? next : undefined);
    return [checkpoint, true];
  }

  async #attempts(threadId: string, fetched: Fetched): Promise<StoredTask[]> {
    const attempts: StoredTask[] = [];
    for (const task of fetched.checkpoint.writes) {
      const writes: StoredTask["writes"] = [];
      for (const { key, value } of task.writes) writes.push([key, await this.#decode(threadId, fetched, value, key)]);
      attempts.push({
        id: task.taskId,
        path: task.taskPath,
        recency: task.recency,
        runtime: task.runtime || fetched.checkpoint.runtime,
        writes,
      });
    }
    return attempts;
  }

  /** Before format 4, a checkpoint's Sends were only in its parent's writes. */
  async #migrateSends(threadId: string, fetched: Fetched, checkpoint: Checkpoint): Promise<void> {
    const { namespace, parentId } = fetched.checkpoint;
    const { found } = await this.session.get(threadId, { namespace, checkpointId: parentId });
    const writes = found ? (await this.#attempts(threadId, found)).flatMap((attempt) => attempt.writes) : [];
    const sends = writes.filter(([channel]) => channel === TASKS).map(([, send]) => send);
    if (!sends.length) return;
    const versions = Object.values(checkpoint.channel_versions);
    checkpoint.channel_values[TASKS] = sends;
    checkpoint.channel_versions[TASKS] = versions.length ? maxChannelVersion(...versions) : FIRST_VERSION;
  }
}
