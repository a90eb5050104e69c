/** Presents what other runtimes wrote as LangGraph.js would have written it. docs/handoff.md has the rules. */
import {
  type Checkpoint,
  type CheckpointPendingWrite,
  INTERRUPT,
  RESUME,
  TASKS,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { isPlainObject, Opaque } from "../../encoding/types.js";
import {
  BRANCH,
  interruptId,
  isUuid,
  NULL_TASK,
  nextTasks,
  pulledNode,
  pythonTaskId,
  START,
  type Step,
  type Task,
  taskId,
  within,
} from "../tasks.js";
import type { Namespaces } from "./namespaces.js";

export const RUNTIME = "langgraph-js";
const PYTHON = "langgraph-py";

export const FIRST_VERSION = `${"1".padStart(32, "0")}.0`;

/** One task's stored writes. */
export interface StoredTask {
  id: string;
  path: string;
  runtime: string;
  recency: number;
  writes: [string, unknown][];
}

export interface Adapted {
  pendingWrites: CheckpointPendingWrite[];
  /** Python's interrupt ids, and ours for them. */
  interruptIds: Map<string, string>;
  /** Why a run cannot go on from here. */
  obstacle?: string;
}

export interface AdaptContext {
  threadId: string;
  namespace: string;
  step: number;
  namespaces: Namespaces;
  /** Reads the latest checkpoint of a subgraph. */
  subgraph(namespace: string): Promise<Adapted | undefined>;
}

/** Gives a checkpoint from a JVM or a plain client what LangGraph needs to go on, or says why it cannot. */
export function schedule(checkpoint: Checkpoint, next: string[]): string | undefined {
  const unknown = next.find((node) => node.startsWith("__"));
  let obstacle: string | undefined;
  if (unknown !== undefined) obstacle = `its next step, ${unknown}, is not a node`;
  else if (next.length && !isUuid(checkpoint.id)) obstacle = "its id is not a UUID, which LangGraph needs";
  else for (const node of next) checkpoint.channel_values[BRANCH + node] = null;
  for (const channel of Object.keys(checkpoint.channel_values)) checkpoint.channel_versions[channel] = FIRST_VERSION;
  // A resume marks only the graph's own keys as seen, so any other would make it pause again.
  const keys = Object.keys(checkpoint.channel_values).filter((channel) => !channel.startsWith(BRANCH));
  checkpoint.versions_seen[INTERRUPT] = Object.fromEntries(keys.map((key) => [key, FIRST_VERSION]));
  return obstacle;
}

const written = (attempt: StoredTask | undefined, channel: string) =>
  attempt?.writes.find(([name]) => name === channel)?.[1];
const answers = (attempt: StoredTask | undefined) => [written(attempt, RESUME) ?? []].flat().length;
const isOrdinary = ([channel]: [string, unknown]) => !Object.hasOwn(WRITES_IDX_MAP, channel);
const holdsOpaque = (value: unknown) => [value].flat().some((item) => item instanceof Opaque);

/** With durability "exit", LangGraph files delta writes under the step's number in place of a task's id. */
function isDeltaRecord({ id }: StoredTask, step: number): boolean {
  return [step, step + 1].some((number) => id.startsWith(String(number).padStart(8, "0"))) || id.startsWith("ffffffff");
}

/** Both languages may have worked on one task. The last signal of each kind stands, and the one set of results. */
function merge(ours: StoredTask | undefined, theirs: StoredTask): [string, unknown][] {
  if (!ours) return theirs.writes;
  const [earlier, later] = theirs.recency > ours.recency ? [ours.writes, theirs.writes] : [theirs.writes, ours.writes];
  const signals = new Map([...earlier, ...later].filter((write) => !isOrdinary(write)));
  const [old, recent] = [earlier.filter(isOrdinary), later.filter(isOrdinary)];
  return [...signals, ...(old.length > recent.length ? old : recent)];
}

export async function adapt(checkpoint: Checkpoint, attempts: StoredTask[], context: AdaptContext): Promise<Adapted> {
  const { threadId, namespace, namespaces } = context;
  const step = {
    checkpointId: checkpoint.id,
    number: context.step,
    channels: Object.keys(checkpoint.channel_versions),
  };
  const result: Adapted = { pendingWrites: [], interruptIds: new Map() };
  const isPythons = (attempt: StoredTask) =>
    attempt.runtime === PYTHON && /^~__pregel_pu/.test(attempt.path) && !isDeltaRecord(attempt, step.number);
  const foreign = attempts.filter(isPythons);
  const merged = new Map(attempts.filter((attempt) => !isPythons(attempt)).map((attempt) => [attempt.id, attempt]));

  const tasks = isUuid(checkpoint.id) ? scheduled(checkpoint, attempts) : new Map<string, Task>();
  const sent = new Set([...tasks.values()].flatMap(({ name, index }) => (index === undefined ? [] : name)));
  for (const task of tasks.values()) {
    const known = foreign.find(({ path }) => path === task.path)?.id;
    const id = taskId(task, step, namespace);
    const isAlone = task.index === undefined && !sent.has(task.name);
    const pythonId = pythonIdOf(task, step, known, isAlone ? { namespaces, threadId, id } : undefined);
    namespaces.noteTask(threadId, namespace, task.name, id, pythonId);
  }
  if ([START, TASKS].some((channel) => holdsOpaque(checkpoint.channel_values[channel]))) {
    result.obstacle = "the input of its next tasks went through another runtime's serializer";
  }
  for (const theirs of foreign) {
    const task = tasks.get(theirs.path);
    if (!task) {
      result.obstacle = "Python has run a @task or an error handler from it, whose result cannot be matched here";
      merged.set(theirs.id, theirs);
      continue;
    }
    if (task.fired.length > 1 && !task.fired[0]?.startsWith(BRANCH)) {
      result.obstacle = `two joins started ${task.name} at once, so its results cannot be matched here`;
    }
    if ([INTERRUPT, RESUME, TASKS].some((channel) => holdsOpaque(written(theirs, channel)))) {
      result.obstacle = `what ${task.name} left went through another runtime's serializer`;
    }
    const id = taskId(task, step, namespace);
    await renameInterrupts(theirs, within(namespace, `${task.name}:${id}`), context, result);
    merged.set(id, { ...theirs, id, writes: merge(merged.get(id), theirs) });
  }
  const ordered = foreign.length ? attempts.flatMap((one) => placed(one, merged, tasks)) : attempts;
  for (const { id, writes } of new Set(ordered)) {
    for (const [channel, value] of writes) result.pendingWrites.push([id, channel, value]);
  }
  return result;
}

/** The merged attempt that stands where this stored one did. */
function placed(stored: StoredTask, merged: Map<string, StoredTask>, tasks: Map<string, Task>): StoredTask[] {
  const same = merged.get(stored.id);
  if (same) return [same];
  return [...merged.values()].filter(({ path }) => path === stored.path && tasks.has(path));
}

/**
 * This is outside `adapt`, so that the cached closure keeps no state alive. A join that was never written spoils the
 * computed id, so for a node's only task the id that its subgraph was started under comes first.
 */
function pythonIdOf(
  task: Task,
  step: Step,
  known?: string,
  only?: { namespaces: Namespaces; threadId: string; id: string },
) {
  return async (parent: string) =>
    known ??
    (await only?.namespaces.startedBy(only.threadId, within(parent, task.name), step.checkpointId, only.id)) ??
    pythonTaskId(task, step, parent);
}

/** Returns, by path, the checkpoint's own tasks, and those that a Command added to it. */
function scheduled(checkpoint: Checkpoint, attempts: StoredTask[]): Map<string, Task> {
  const commanded = attempts.filter(({ id }) => id === NULL_TASK).flatMap(({ writes }) => writes);
  const sends = commanded.filter(([channel]) => channel === TASKS).map(([, send]) => send);
  const tasks = new Map(nextTasks(checkpoint, sends.length ? sends : undefined).map((task) => [task.path, task]));
  for (const { path } of attempts) {
    const name = pulledNode(path);
    if (name !== undefined && !tasks.has(path)) tasks.set(path, { name, path, fired: [BRANCH + name] });
  }
  return tasks;
}

/** An interrupt's id is a hash of the namespace of the task that asked, which may be deep in a subgraph. */
async function renameInterrupts(theirs: StoredTask, taskNamespace: string, context: AdaptContext, result: Adapted) {
  const interrupts = [written(theirs, INTERRUPT) ?? []].flat().filter(isPlainObject);
  if (!interrupts.length) return;
  const ids = result.interruptIds;
  const pythonNamespace = await context.namespaces.pythonName(context.threadId, taskNamespace);
  for (let answered = 0; answered <= answers(theirs); answered++) {
    ids.set(await interruptId(pythonNamespace, answered), await interruptId(taskNamespace, answered));
  }
  for (let call = 0; interrupts.some(({ id }) => !ids.has(id as string)); call++) {
    let inner = await context.subgraph(call ? `${taskNamespace}|${call}` : taskNamespace);
    // With `checkpointer: true`, a subgraph's namespace has no task ids.
    if (!call) inner ??= await context.subgraph(taskNamespace.replace(/:[^|]*/g, ""));
    if (!inner) break;
    for (const [from, to] of inner.interruptIds) ids.set(from, to);
    result.obstacle ??= inner.obstacle;
  }
  for (const interrupt of interrupts) interrupt.id = ids.get(interrupt.id as string) ?? interrupt.id;
}
