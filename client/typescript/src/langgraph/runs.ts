/**
 * Tells which run a saver's call belongs to.
 *
 * A graph's loop loads its checkpoint before it does anything else, under a `metadata` object that comes back with
 * each save. Its subgraphs, and the saves of `updateState`, follow from a load in their async context.
 */

import type { AsyncLocalStorage } from "node:async_hooks";
import type { RunnableConfig } from "@langchain/core/runnables";
import { LRUCache } from "lru-cache";
import { ConflictError } from "../errors.js";
import { runScopes } from "../saver-state.js";
import { type Expected, expectedOf } from "./expect.js";
import { controlOf, isLoopConfig, isNested, isPassedToSubgraph, Progress } from "./internals.js";
import { Run, type RunOptions } from "./run.js";

interface Scope {
  /** The loops around this code, innermost last. */
  loops: Run[];
  /** The last load here that was not a loop's. */
  edit?: Run;
}

/** Runs that start one another without end, or that share a busy thread, must not keep an endless list. */
const MOST_REMEMBERED = 32;

const scopes = runScopes as AsyncLocalStorage<Scope>;
// Before Node.js 24, promises carry no context until a storage is first used. The first run's scope would be global.
scopes.run({ loops: [] }, () => {});

function secondEdit(run: Run, expected: Expected): ConflictError {
  const message = "Another edit of this state has come first. Show the thread again.";
  return new ConflictError(message, run.loadedRevision ?? 0, expected.headId);
}

/** Returns the innermost loop around the calling code. */
export function currentLoop(): Run | undefined {
  return scopes.getStore()?.loops.at(-1);
}

export class Runs {
  readonly #own = new WeakSet<Run>();
  readonly #byMetadata = new WeakMap<object, Run>();
  /** Each thread's latest loops, oldest first. They are held weakly, because a run holds its state. */
  readonly #loops = new LRUCache<string, WeakRef<Run>[]>({ maxSize: 50_000, sizeCalculation: () => 1 });
  /** A wrapper that loses the async context still passes the expectation on, with the load and with each save. */
  readonly #byExpectation = new WeakMap<Expected, Run>();

  constructor(
    private readonly refusesOverlaps: boolean,
    private readonly leaseFor: (threadId: string) => string,
  ) {}

  /** Call it before the load's first pause: only until then is the caller's async context the current one. */
  forLoad(config: RunnableConfig, threadId: string): Run {
    const scope = scopes.getStore() ?? { loops: [] };
    this.forgetLoad(threadId);
    if (!isLoopConfig(config)) {
      const edit = this.#editForLoad(config, threadId);
      scopes.enterWith({ loops: scope.loops, edit });
      return edit;
    }
    let run = this.#knownLoop(config, threadId, isNested(config));
    if (!run) {
      run = this.#startLoop(config, threadId);
      scopes.enterWith({ loops: [...scope.loops.slice(-MOST_REMEMBERED), run] });
    }
    this.#byMetadata.set(config.metadata as object, run);
    return run;
  }

  /** A save that follows no load has no revision to expect, and is unconditional. */
  forSave(config: RunnableConfig, threadId: string): Run {
    const loop = isLoopConfig(config) ? this.#knownLoop(config, threadId, true) : undefined;
    const known = loop ?? this.#edit(threadId) ?? this.#expecting(config, threadId);
    return known ?? this.#start(threadId, { outer: this.#enclosingLoop(threadId) });
  }

  /** Returns what a load expects. A node that lends its config to `getState` does not expect what its run has met. */
  expectationOf(config: RunnableConfig, threadId: string): Expected | undefined {
    const expected = expectedOf(config, threadId);
    return expected && isNested(config) && this.#byExpectation.has(expected) ? undefined : expected;
  }

  /** Behind a wrapper, the rest of an edit that has begun to save would be taken for the newer run's. */
  noteMet(expected: Expected, run: Run): void {
    const earlier = this.#byExpectation.get(expected);
    if (earlier?.isEditing && earlier !== run && !run.claim) throw secondEdit(run, expected);
    this.#byExpectation.set(expected, run);
  }

  /** An edit ends with its checkpoint. A second one with the same expectation must not be taken for a part of it. */
  noteCheckpoint(config: RunnableConfig, run: Run): void {
    const expected = expectedOf(config, run.threadId);
    if (!expected || run.isLoop || run.mayBeLoop) return;
    this.#byExpectation.delete(expected);
    // A wrapper's pool can give two edits one async context, and so one run.
    const parentId = config.configurable?.checkpoint_id ?? "";
    if (run.editedId === parentId) throw secondEdit(run, expected);
    run.editedId = parentId;
  }

  /** Returns this saver's recent loops on the thread, whether or not they have ended. */
  loopsOn(threadId: string): Run[] {
    return this.#loops.get(threadId)?.flatMap((loop) => loop.deref() ?? []) ?? [];
  }

  /** The calling code has deleted the thread or read it afresh, so its next save does not follow from its last load. */
  forgetLoad(threadId: string): void {
    const scope = scopes.getStore();
    if (scope && this.#edit(threadId)?.loadedRevision !== undefined) scope.edit = undefined;
  }

  /** Returns why the loop that is calling has to stop, if it has to. */
  failure(): unknown {
    const scope = scopes.getStore();
    const loop = scope?.edit ? undefined : scope?.loops.at(-1);
    // Work that a node has left running in the background is not stopped because a later run has begun.
    return loop?.failure && (loop.progress?.isCancelled || !loop.progress?.hasEnded) ? loop.failure : undefined;
  }

  #edit(threadId: string): Run | undefined {
    const edit = scopes.getStore()?.edit;
    return edit?.threadId === threadId && this.#own.has(edit) ? edit : undefined;
  }

  #expecting(config: RunnableConfig, threadId: string): Run | undefined {
    const expected = expectedOf(config, threadId);
    const run = expected && this.#byExpectation.get(expected);
    return run?.threadId === threadId && !run.isLoop ? run : undefined;
  }

  #editForLoad(config: RunnableConfig, threadId: string): Run {
    const hiddenParent = isNested(config) && this.#expecting(config, threadId);
    if (hiddenParent) return hiddenParent;
    // This may be the loop of a subgraph that a wrapper hides. Its parent's saves must not look like a rival's.
    const mayBeSubgraph = !!config.configurable?.checkpoint_ns && !isPassedToSubgraph(config);
    const isConditional = this.refusesOverlaps && !mayBeSubgraph;
    return this.#start(threadId, { isConditional, outer: this.#enclosingLoop(threadId) });
  }

  #enclosingLoop(threadId: string): Run | undefined {
    return scopes.getStore()?.loops.findLast((run) => run.threadId === threadId && this.#own.has(run));
  }

  /** A wrapper may copy the metadata or lose the async context, so a loop that has begun has two more marks. */
  #knownLoop(config: RunnableConfig, threadId: string, hasBegun: boolean): Run | undefined {
    const known = this.#byMetadata.get(config.metadata as object);
    if (known?.threadId === threadId) return known;
    if (!hasBegun) return undefined;
    return this.#enclosingLoop(threadId) ?? this.loopsOn(threadId).findLast((run) => run.control === controlOf(config));
  }

  #startLoop(config: RunnableConfig, threadId: string): Run {
    // A graph that a node calls on another thread gets a namespace with the task's id, which no other run writes.
    const isAlone = isNested(config) && config.configurable?.checkpoint_ns?.includes(":");
    const run = this.#start(threadId, {
      isLoop: true,
      isConditional: this.refusesOverlaps && !isAlone,
      id: config.metadata?.run_id,
      control: controlOf(config),
      progress: new Progress(config.signal),
    });
    if (isAlone) return run;
    this.#loops.set(threadId, [...(this.#loops.get(threadId) ?? []).slice(-MOST_REMEMBERED), new WeakRef(run)]);
    return run;
  }

  #start(threadId: string, options: Partial<RunOptions>): Run {
    const leaseId = this.leaseFor(threadId);
    const run = new Run({ threadId, leaseId, isLoop: false, isConditional: this.refusesOverlaps, ...options });
    this.#own.add(run);
    return run;
  }
}
