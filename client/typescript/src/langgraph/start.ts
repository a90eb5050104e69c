/** What happens before a run has its first checkpoint: earlier runs give way, and its expectation is checked. */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { RunnableConfig } from "@langchain/core/runnables";
import { InvalidArgumentError } from "../errors.js";
import type { Session } from "../session/session.js";
import { checkExpected, expectedOf, isReadOrEdit, RunClaim } from "./expect.js";
import { isNested, Progress } from "./internals.js";
import type { Run } from "./run.js";
import type { Runs } from "./runs.js";

type Answer = Awaited<ReturnType<Session["get"]>>;

export class Starter {
  /** These runs took a thread from a run that had saved nothing. */
  readonly #displacing = new WeakSet<Run>();

  constructor(
    private readonly session: Session,
    private readonly runs: Runs,
  ) {}

  /** Makes a run's first load, with `get`. */
  async start(run: Run, config: RunnableConfig, get: () => Promise<Answer>): Promise<Answer> {
    const expected = this.runs.expectationOf(config, run.threadId);
    const earlier = this.runs.loopsOn(run.threadId).filter((other) => other !== run);
    // A run that is still loading has started together with this one. Of those two, the first to save wins.
    const loaded = earlier.filter((other) => other.loadedRevision !== undefined);

    // A stream shows an interrupt, and a cancelled call rejects, before that run has handed over its last saves.
    await nextTurn();
    await this.session.outbox.flushThread(run.threadId);
    if (run.isLoop && this.#supersedeCancelled(earlier)) await this.session.outbox.flushThread(run.threadId);
    await this.session.unanswered.withdraw(run.threadId).catch((error) => {
      // Any other load may be a mere read, which must work while the database takes no writes.
      if (run.isLoop || expected) throw error;
    });
    if (expected) await Promise.all(earlier.map((other) => other.claim?.releaseIfEnded()));

    let answer = await get();
    // A run that was cancelled while it loaded must not go on to save its input, over that of a newer run.
    if (run.isLoop) config.signal?.throwIfAborted();
    if (run.isLoop && run.isConditional && !expected && (await this.#takeOver(run, loaded, answer)))
      answer = await get();
    run.loadedRevision = answer.revision;
    if (!expected) return answer;

    checkExpected(expected, answer.revision, answer.headId);
    [run.isConditional, run.respectsClaims] = [true, true];
    run.mayBeLoop = !run.isLoop && !isReadOrEdit(config);
    if (run.isLoop || run.mayBeLoop) {
      run.claim = await RunClaim.acquire(this.session, run, run.progress ?? new Progress(undefined), answer.headId);
    }
    this.runs.noteMet(expected, run);
    return answer;
  }

  /** Call it before each save that is not a loop's. */
  beforeEdit(run: Run, config: RunnableConfig): void {
    if (run.loadedRevision === undefined && !isNested(config) && expectedOf(config, run.threadId)) {
      throw new InvalidArgumentError(
        "expect cannot hold for this write, because the saver cannot tell which read it follows. It was not stored. " +
          "Call getTuple with the same config first, and before the first await of any wrapper around the saver.",
      );
    }
    run.isEditing = !run.mayBeLoop;
    this.#supersedeCancelled(this.runs.loopsOn(run.threadId));
  }

  #supersedeCancelled(loops: Run[]): boolean {
    const cancelled = loops.filter((loop) => !loop.failure && loop.progress?.isCancelled);
    for (const loop of cancelled) loop.supersede();
    return cancelled.length > 0;
  }

  /**
   * A stream that its reader has dropped goes on running, and looks like any other run. So the newer run wins, and
   * the older one gets the conflict. Returns whether that one has saved since the answer was read.
   */
  async #takeOver(run: Run, earlier: Run[], { revision, headId }: Answer): Promise<boolean> {
    // With durability "exit", callers who retry at once could otherwise displace one another for ever.
    const rivals = earlier.filter((other) => !other.failure && (other.hasSaved || !this.#displacing.has(other)));
    if (rivals.some((other) => !other.hasSaved && !other.progress?.hasEnded)) this.#displacing.add(run);
    for (const other of rivals) other.supersede(revision, headId || undefined);
    if (rivals.length) await this.session.outbox.flushThread(run.threadId);
    const settled = await this.session.unanswered.withdraw(run.threadId);
    await Promise.all(rivals.map((other) => other.claim?.release()));
    return settled > revision || rivals.some((other) => (other.savedRevision ?? 0) > revision);
  }
}
