/** Refuses a run, before any node, if the thread has moved on from what a person saw, or if another run acts on it. */
import type { RunnableConfig } from "@langchain/core/runnables";
import { count } from "../arguments.js";
import { Status } from "../contract.js";
import { ConflictError, InvalidArgumentError } from "../errors.js";
import { revisions } from "../saver-state.js";
import type { Claim } from "../session/claims.js";
import type { Save } from "../session/outbox.js";
import type { Session } from "../session/session.js";
import { warnOnce } from "../warnings.js";
import { isNested, type Progress } from "./internals.js";
import type { Run } from "./run.js";

const KEY = "__checkpointd_expect";
/** How often a run that holds a claim is looked at, to see whether it has ended. */
const POLL_MS = 25;
const STOPPED: unknown[] = [Status.INTERRUPTED, Status.FAILED];

export interface Expected {
  threadId: string;
  headId?: string;
  revision?: number;
}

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
  return { ...config, [KEY]: true, configurable: { ...rest, [KEY]: expected } } as RunnableConfig;
}

/**
 * A graph's loop drops the keys of a config that it does not know, and `getState` and `updateState` keep them. So a
 * load without this key may be that of a loop which a wrapper hides, and needs a claim.
 */
export function isReadOrEdit(config: RunnableConfig): boolean {
  return KEY in config;
}

/** A graph that a node calls on another thread inherits the expectation, which is not about that thread. */
export function expectedOf(config: RunnableConfig | undefined, threadId: string): Expected | undefined {
  const expected: Expected | undefined = config?.configurable?.[KEY];
  return isNested(config) && expected?.threadId !== threadId ? undefined : expected;
}

export function checkExpected(expected: Expected, revision: number, headId: string): void {
  const headHolds = expected.headId ? expected.headId === headId : !headId || expected.revision !== undefined;
  if (headHolds && (expected.revision ?? revision) === revision) return;
  const message = `The thread has changed since it was shown, and is now at revision ${revision}. No node has run.`;
  throw new ConflictError(message, revision, headId || undefined);
}

/** Holds a run's claim on its thread until the run has ended and its saves have landed. */
export class RunClaim {
  readonly #poll?: NodeJS.Timeout;
  #savesInFlight = 0;
  /** The root checkpoint at which a task has asked a question or failed. */
  #stoppedAt?: string;
  #isFinished = false;

  static async acquire(session: Session, run: Run, progress: Progress, headId: string): Promise<RunClaim | undefined> {
    const { threadId, writerId, loadedRevision: revision = 0 } = run;
    const onLost = progress.showsEnd ? (error: ConflictError) => void run.failed(error) : undefined;
    const claim = await session.claims.acquire({ threadId, writerId, revision, onLost }).catch((error) => {
      if (!(error instanceof ConflictError)) throw error;
      const message = "Another caller has acted on this state first. No node has run. Show the thread again.";
      throw new ConflictError(message, error.revision, error.headId);
    });
    if (run.isLoop && !progress.showsEnd) {
      warnOnce(
        "end of run",
        "The saver cannot see when this run ends, so expect keeps other callers out only until the run's first " +
          "checkpoint, and for at most 8 seconds. Call the graph's own invoke or stream, and not a sequence's stream.",
      );
    }
    return claim && new RunClaim(session, threadId, claim, progress, headId);
  }

  private constructor(
    private readonly session: Session,
    private readonly threadId: string,
    private readonly claim: Claim,
    private readonly progress: Progress,
    private headId: string,
  ) {
    if (progress.showsEnd) this.#poll = setInterval(() => void this.releaseIfEnded(), POLL_MS);
  }

  async release(): Promise<void> {
    clearInterval(this.#poll);
    await this.claim.release();
  }

  async releaseIfEnded(): Promise<void> {
    if (!this.progress.hasEnded) return;
    clearInterval(this.#poll);
    await this.session.outbox.flushThread(this.threadId);
    await this.release();
  }

  /** Waits for one of the run's saves. If that shows the run's end, the claim is gone before the run returns. */
  async track(save: Promise<Save>, answer: Promise<unknown>): Promise<void> {
    this.#savesInFlight++;
    try {
      await answer;
    } finally {
      this.#savesInFlight--;
      setImmediate(() => void this.releaseIfEnded());
    }
    const { checkpoint, task } = await save;
    if (checkpoint && !checkpoint.namespace) {
      this.headId = checkpoint.id ?? "";
      this.#isFinished = !checkpoint.next?.length || !this.progress.showsEnd;
    }
    if (task && !task.namespace && STOPPED.includes(task.status)) this.#stoppedAt = task.checkpointId;
    const hasStopped = this.#isFinished || this.#stoppedAt === this.headId;
    if (hasStopped && !this.#savesInFlight && !this.progress.isRunningNodes) await this.release();
  }
}
