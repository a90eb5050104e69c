/** What the saver tells the server beside the state, so that others need not read that: previews and interrupts. */
import { Overwrite } from "@langchain/langgraph";
import { INTERRUPT, isDeltaSnapshot, type PendingWrite, RESUME, TASKS } from "@langchain/langgraph-checkpoint";
import { previewOf } from "../encoding/previews.js";
import { isPlainObject } from "../encoding/types.js";
import { inline } from "../session/sharing.js";
import type { Run } from "./run.js";
import type { Destination } from "./save.js";
import { callerPath, isControl, NULL_TASK, pulledNode, sendIndex } from "./tasks.js";
import type { Values } from "./values.js";

/** An answer that names its interrupt is filed under that id. */
export const INTERRUPT_ID = /^[0-9a-f]{32}$/;
/** This is the server's limit for the interrupts of one task. */
const MOST_BYTES = 1024 * 1024;
/** A declaration takes at most this much besides its value: a node's name, an id and their framing. */
const FRAME_BYTES = 1_100;

function previewOfChannels(entries: [string, unknown][], listOf: (value: unknown) => unknown): string | undefined {
  const lists = entries.flatMap(([channel, value]) => (isControl(channel) ? [] : [[channel, listOf(value)]]));
  return previewOf(Object.fromEntries(lists));
}

/** A delta channel seldom has a value. Then the last message that was written stands in, or else the parent's preview. */
export function previewOfCheckpoint(run: Run, parentId: string, channels: Record<string, unknown>): string {
  const written = run.writtenPreviews.get(parentId);
  run.writtenPreviews.delete(parentId);
  const own = previewOfChannels(Object.entries(channels), (value) => (isDeltaSnapshot(value) ? value.value : value));
  return own ?? written ?? run.positions.get("")?.preview ?? "";
}

/** Notes what later declarations need from the writes of a task of the root graph. */
export function noteWrites(run: Run, checkpointId: string, writes: PendingWrite[], taskId: string, path: string): void {
  const preview = previewOfChannels(writes, (value) => [value instanceof Overwrite ? value.value : value].flat());
  if (preview) run.writtenPreviews.set(checkpointId, preview);
  if (writes.some(([channel]) => channel === RESUME)) run.resumed.add(taskId);
  const sent = writes.flatMap(([channel, send]) => (channel === TASKS ? (send as { node: string })?.node : []));
  if (!sent.length) return;
  if (run.sends?.checkpointId !== checkpointId) run.sends = { checkpointId, byPath: new Map() };
  run.sends.byPath.set(path, sent);
}

/**
 * A task's writes can reach the saver before their checkpoint does, which waits for earlier saves. If it is further
 * behind than those, the writes that led to it name its Sends.
 */
async function nodeOf({ run, earlierSaves }: Destination, checkpointId: string, taskPath: string): Promise<string> {
  const path = callerPath(taskPath);
  const index = sendIndex(path);
  if (index === undefined) return pulledNode(path) ?? "";
  if (run.positions.get("")?.id !== checkpointId) await earlierSaves();
  const position = run.positions.get("");
  if (position?.id === checkpointId && position.sent.length) return position.sent[index] ?? "";
  const byPath = [...(run.sends?.byPath ?? [])].sort(([left], [right]) => (left < right ? -1 : 1));
  return byPath.flatMap(([, nodes]) => nodes)[index] ?? "";
}

/** Where they cannot be declared it gives none, and the server reads them from the task's writes. */
export async function interruptsOf(
  values: Values,
  to: Destination,
  checkpointId: string,
  writes: PendingWrite[],
  path: string,
) {
  const raised = writes.flatMap(([channel, value]) => (channel === INTERRUPT ? value : []));
  const asked = raised.filter(isPlainObject).filter(({ id }) => typeof id === "string" && id);
  if (!asked.length || asked.length < raised.length) return [];
  const [{ run }, node] = [to, nodeOf(to, checkpointId, path)];
  // A task that takes an answer asks its next question under another id, even if the saver is not shown that answer.
  const isUnanswered = (id: string) => run.isLoop && !run.resumed.has(NULL_TASK) && !run.resumed.has(id);
  const byId = new Map(asked.map((one) => [one.id as string, one]));
  let bytes = 0;
  const declared = await Promise.all(
    [...byId].map(async ([id, one]) => {
      const data = await values.encode(run.threadId, one, "value");
      bytes += data.length + FRAME_BYTES;
      return { id, node: await node, value: inline(data), unchanged: isUnanswered(id) };
    }),
  );
  return bytes <= MOST_BYTES ? declared : [];
}
