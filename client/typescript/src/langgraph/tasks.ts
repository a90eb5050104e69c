/** Which tasks a checkpoint leads to, and the ids that each LangGraph gives them. */
import { type Checkpoint, TASKS, uuid5 } from "@langchain/langgraph-checkpoint";

export const NULL_TASK = "00000000-0000-0000-0000-000000000000";
export const START = "__start__";
export const BRANCH = "branch:to:";
const PULL = "__pregel_pull";
const PUSH = "__pregel_push";

export interface Task {
  name: string;
  /** As savers get it. It is the same in both languages. */
  path: string;
  /** For a Send, its position. */
  index?: number;
  /** For any other task, the channels that start it now. */
  fired: string[];
}

export const pullPath = (name: string) => `~${PULL}, ${name}`;
const pushPath = (index: number) => `~${PUSH}, ${String(index).padStart(10, "0")}, 0000000000`;

/** The node of a task path, if it is an ordinary node's. */
export function pulledNode(path: string): string | undefined {
  const isHandler = path.endsWith(", node_error_handler, 0000000000");
  return path.startsWith(pullPath("")) && !isHandler ? path.slice(pullPath("").length) : undefined;
}

/** The position of a task path's Send, if it is a Send's. */
export function sendIndex(path: string): number | undefined {
  const index = /^~__pregel_push, (\d{10})(, 0{10})?$/.exec(path)?.[1];
  return index === undefined ? undefined : Number(index);
}

/** The path of a `task()` holds that of its caller. This gives the outermost, which is a node's. */
export function callerPath(path: string): string {
  const caller = /^~__pregel_push, (~.*), \d{10}, \d{10}$/s.exec(path)?.[1];
  return caller === undefined ? path : callerPath(caller);
}

export const isControl = (channel: string) => /^(branch:|join:|__)/.test(channel) && channel !== "__root__";
export const leadsToNode = (channel: string) => channel === TASKS || channel.startsWith(BRANCH);
export const isUuid = (id: string) => /^[0-9a-f]{32}$/i.test(id.replaceAll("-", ""));

export function targetOf(channel: string): string | undefined {
  if (channel === START) return START;
  if (channel.startsWith(BRANCH)) return channel.slice(BRANCH.length);
  return channel.startsWith("join:") ? channel.slice(channel.lastIndexOf(":") + 1) : undefined;
}

/** A deferred node's channel is `[value, whether the rest of the graph has finished]`. */
export function isDeferred(value: unknown): value is [unknown, boolean] {
  return Array.isArray(value) && value.length === 2 && typeof value[1] === "boolean";
}

function isReady(channel: string, stored: unknown): boolean {
  if (channel === START) return true;
  if (isDeferred(stored) && !stored[1]) return false;
  if (channel.startsWith(BRANCH)) return true;
  // Names can hold a "+", so they are measured and not counted.
  const arrived = isDeferred(stored) ? stored[0] : stored;
  return Array.isArray(arrived) && arrived.join("+").length === channel.lastIndexOf(":") - "join:".length;
}

export function nextTasks(checkpoint: Checkpoint, sends = checkpoint.channel_values[TASKS]): Task[] {
  const pushed = (Array.isArray(sends) ? sends : []).flatMap((send, index) =>
    typeof send?.node === "string" ? { name: send.node, path: pushPath(index), index, fired: [] } : [],
  );
  const pulled = new Map<string, Task>();
  for (const [channel, value] of Object.entries(checkpoint.channel_values)) {
    const name = targetOf(channel);
    const version = checkpoint.channel_versions[channel];
    if (name === undefined || value === undefined || version === undefined || !isReady(channel, value)) continue;
    const seen = checkpoint.versions_seen[name]?.[channel];
    if (seen !== undefined && version <= seen) continue;
    const task = pulled.get(name) ?? { name, path: pullPath(name), fired: [] };
    // LangGraph.js looks at a node's own channel before its joins.
    task.fired = channel.startsWith(BRANCH) ? [channel, ...task.fired] : [...task.fired, channel];
    pulled.set(name, task);
  }
  return [...pushed, ...pulled.values()];
}

export const nextNodes = (checkpoint: Checkpoint) => [...new Set(nextTasks(checkpoint).map((task) => task.name))];

/** What a task's id is made from, besides the task. */
export interface Step {
  checkpointId: string;
  number: number;
  channels: string[];
}

export const within = (namespace: string, part: string) => (namespace ? `${namespace}|${part}` : part);

export function taskId({ name, index, fired }: Task, step: Step, namespace: string): string {
  const kind = index === undefined ? [PULL, fired.slice(0, 1)] : [PUSH, String(index)];
  return uuid5(JSON.stringify([within(namespace, name), String(step.number), name, ...kind]), step.checkpointId);
}

/** Python hashes all of a node's triggers. A join that was never written is one that a checkpoint does not show. */
export async function pythonTaskId({ name, index }: Task, step: Step, namespace: string): Promise<string> {
  const joins = step.channels.filter((channel) => channel.startsWith("join:") && targetOf(channel) === name);
  const kind = index === undefined ? [PULL, name === START ? START : BRANCH + name, ...joins.sort()] : [PUSH, index];
  const parts = Buffer.from([within(namespace, name), step.number, name, ...kind].join(""));
  const hex = await hash(Buffer.concat([Buffer.from(step.checkpointId.replaceAll("-", ""), "hex"), parts]));
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** The same in both languages, but a task's namespace holds its id. */
export function interruptId(taskNamespace: string, answered: number): Promise<string> {
  return hash(answered ? `${taskNamespace}|${answered}` : taskNamespace);
}

/** Loaded on demand: most processes never need it. */
async function hash(data: string | Buffer): Promise<string> {
  const { xxhash128 } = await import("hash-wasm");
  return xxhash128(data);
}
