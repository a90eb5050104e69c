/** Refuses a run, before any node, if the thread has moved on from what a person saw. */
import type { RunnableConfig } from "@langchain/core/runnables";
import { count } from "../arguments.js";
import { ConflictError, InvalidArgumentError } from "../errors.js";
import type { Run } from "./runs.js";

const KEY = "__checkpointd_expect";

interface Expected {
  threadId: string;
  headId?: string;
  revision?: number;
}

/** The revision at which each SnapshotConfig was read. It is kept outside the config, because people compare and store the configs that they get. */
const revisions = new WeakMap<object, number>();

/** The config of a snapshot that this process has read, whose revision is therefore known. */
type SnapshotConfig = RunnableConfig;

export function snapshotConfig(config: RunnableConfig, revision: number): SnapshotConfig {
  revisions.set(config, revision);
  return config;
}

export function revisionOf(config: RunnableConfig): number {
  const revision = revisions.get(config);
  if (revision !== undefined) return revision;
  throw new InvalidArgumentError(
    "The revision of this config is unknown. Pass the config object of a root graph's snapshot itself, not a copy.",
  );
}

export function expecting(config: RunnableConfig, threadId: string, given?: number): RunnableConfig {
  const { checkpoint_id: id, checkpoint_ns: namespace, checkpoint_map: map, ...rest } = config.configurable ?? {};
  const revision = count("revision", given, Number.MAX_SAFE_INTEGER) ?? revisions.get(config);
  const expected: Expected = { threadId, headId: (namespace ? map?.[""] : id) || undefined, revision };
  if (namespace && !expected.headId && revision === undefined) {
    throw new InvalidArgumentError("expect needs the config of a snapshot, or a revision.");
  }
  return { ...config, configurable: { ...rest, [KEY]: expected } };
}

/** For a run that has just loaded its thread. */
export function checkExpected(config: RunnableConfig, run: Run, headId: string): void {
  const expected: Expected | undefined = config.configurable?.[KEY];
  if (expected?.threadId !== run.threadId) return;
  run.checked = true;
  const { revision = 0 } = run;
  const headHolds = expected.headId ? expected.headId === headId : !headId || expected.revision !== undefined;
  if (headHolds && (expected.revision ?? revision) === revision) return;
  const message = `The thread has changed since it was shown, and is now at revision ${revision}. No node has run.`;
  throw new ConflictError(message, revision, headId || undefined);
}
