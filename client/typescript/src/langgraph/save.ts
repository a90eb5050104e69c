/** LangGraph's checkpoints and writes, in the contract's terms. docs/encoding.md has the layout. */
import {
  type ChannelVersions,
  type Checkpoint,
  type CheckpointMetadata,
  ERROR,
  INTERRUPT,
  type PendingWrite,
  RESUME,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { Status } from "../contract.js";
import { encode } from "../encoding/encoder.js";
import type { EncodedCheckpoint, EncodedTask } from "../session/outbox.js";
import { warnOnce } from "../warnings.js";
import { INTERRUPT_ID, interruptsOf, noteWrites, previewOfCheckpoint } from "./declare.js";
import { RUNTIME } from "./handoff/adapt.js";
import type { Position, Run } from "./run.js";
import { isControl, NULL_TASK, nextNodes, nextTasks } from "./tasks.js";
import { portable, type Values } from "./values.js";

export interface Destination {
  run: Run;
  /** As LangGraph.js calls it. */
  namespace: string;
  /** The name under which a namespace is stored. */
  stored(namespace: string): string;
  /** The keys that are left out of a checkpoint's metadata. */
  excludeMetadata: string[];
  /** Waits for the saves that are queued. Call it before this one is, or it waits for itself. */
  earlierSaves(): Promise<unknown>;
}

export function positionOf(checkpoint: Checkpoint, preview: string): Position {
  const sent = nextTasks(checkpoint).flatMap(({ name, index }) => (index === undefined ? [] : name));
  return { id: checkpoint.id, next: nextNodes(checkpoint), sent, preview };
}

/** An entry that is undefined is absent, and must not fail a filter in another language. */
export function encodeMetadata(metadata: object, excluded: string[] = []): Buffer {
  const kept = Object.entries(metadata).filter(([key, value]) => value !== undefined && !excluded.includes(key));
  return encode(Object.fromEntries(kept), portable);
}

function ownerOf({ namespace, stored }: Destination, parents: Record<string, string> = {}) {
  const enclosing = Object.keys(parents).filter(
    (one) => one !== namespace && (!one || namespace.startsWith(`${one}|`)),
  );
  const nearest = enclosing.sort((left, right) => right.length - left.length)[0];
  if (!namespace || nearest === undefined) return undefined;
  return { namespace: stored(nearest), checkpointId: parents[nearest], persistent: !namespace.includes(":") };
}

export async function encodeCheckpoint(
  values: Values,
  to: Destination,
  parentId: string,
  checkpoint: Checkpoint,
  metadata: CheckpointMetadata,
  newVersions: ChannelVersions = checkpoint.channel_versions,
): Promise<EncodedCheckpoint> {
  const { run, namespace } = to;
  const { id, channel_values: channels, ...fields } = checkpoint;
  const before = run.positions.get(namespace);
  const preview = namespace || !values.isPortable ? "" : previewOfCheckpoint(run, parentId, channels);
  const position = { ...positionOf(checkpoint, preview), values: before?.values };
  const { next } = position;
  run.positions.set(namespace, position);

  // A value that is not new is inherited, and a first checkpoint has nothing to inherit from, unless it is a copy.
  const inherits = parentId !== "" || metadata.source === "fork";
  const isKept = (channel: string) => {
    if (isControl(channel) && channels[channel] === undefined) return false;
    if (inherits || channel in newVersions || !(channel in checkpoint.channel_versions)) return true;
    warnOnce(
      "newVersions",
      `The value of ${JSON.stringify(channel)} was not stored: put got a checkpoint with no parent, and newVersions ` +
        "does not name that key. To copy a checkpoint, pass its channel_versions as newVersions.",
    );
    return false;
  };
  const encoded: EncodedCheckpoint = {
    id,
    parentId,
    namespace: to.stored(namespace),
    values: new Map(),
    runtimeValues: new Map([["checkpoint", encode(fields)]]),
    metadata: encodeMetadata(run.isLoop ? { ...metadata, run_id: run.id } : metadata, to.excludeMetadata),
    runtime: RUNTIME,
    nodes: metadata.source === "loop" ? before?.next : [],
    next,
    preview,
    // Nothing runs an edited checkpoint until someone resumes it.
    status: metadata.source === "update" && next.length ? Status.INTERRUPTED : Status.UNSPECIFIED,
    deltaKeys: Object.keys(metadata.counters_since_delta_snapshot ?? {}).filter(
      (key) =>
        !Object.hasOwn(channels, key) &&
        (key in checkpoint.channel_versions || !("delta_writes_versioned" in metadata)),
    ),
    owner: ownerOf(to, metadata.parents),
    runId: run.id,
  };
  const kept = Object.keys(channels).filter(isKept);
  const data = await Promise.all(kept.map((channel) => values.encode(run.threadId, channels, channel, before?.values)));
  for (const [index, channel] of kept.entries()) {
    (isControl(channel) ? encoded.runtimeValues : encoded.values).set(channel, data[index] as Buffer);
  }
  return encoded;
}

function statusOf(writes: PendingWrite[], taskId: string): Status {
  const has = (wanted: string) => writes.some(([channel]) => channel === wanted);
  if (has(ERROR)) return Status.FAILED;
  if (has(INTERRUPT)) return Status.INTERRUPTED;
  // A task's own answers come with its results, and say nothing of tasks that still wait.
  return has(RESUME) && (taskId === NULL_TASK || INTERRUPT_ID.test(taskId)) ? Status.UNFINISHED : Status.UNSPECIFIED;
}

export async function encodeTask(
  values: Values,
  to: Destination,
  checkpointId: string,
  writes: PendingWrite[],
  taskId: string,
  taskPath: string,
): Promise<EncodedTask> {
  const { run, namespace, stored } = to;
  const encoded = writes.map(async ([key, value], position) => {
    const index = Object.hasOwn(WRITES_IDX_MAP, key) ? (WRITES_IDX_MAP[key] as number) : position;
    const amends = taskId === NULL_TASK && index >= 0;
    return { index, key, amends, value: await values.encode(run.threadId, { [key]: value }, key) };
  });
  if (!namespace) noteWrites(run, checkpointId, writes, taskId, taskPath);
  const status = statusOf(writes, taskId);
  const asked = namespace ? [] : interruptsOf(values, to, checkpointId, writes, taskPath);
  const [interrupts, encodedWrites] = await Promise.all([asked, Promise.all(encoded)]);
  return {
    namespace: stored(namespace),
    checkpointId,
    taskId,
    taskPath,
    status,
    interrupts,
    resumedIds: status === Status.UNFINISHED && taskId !== NULL_TASK ? [taskId] : [],
    runId: run.id,
    runtime: RUNTIME,
    writes: encodedWrites,
  };
}
