/**
 * Tells which run a saver's call belongs to. LangGraph.js does not say, so this file, and no other, relies on how it
 * builds its configs. test/conflicts.test.js fails if a release changes that.
 *
 * A graph's loop loads its checkpoint before it does anything else, under a `metadata` object of its own that comes
 * back with each save. Its subgraphs, and the saves of `updateState`, follow from a load in their async context.
 */
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import { ConflictError } from "../errors.js";
import type { Condition, Writer } from "../session/outbox.js";

/** What a namespace's last checkpoint leaves for the next to compare itself with. */
export interface Position {
  values?: Record<string, unknown>;
  next: string[];
}

export class Run implements Writer {
  readonly id: string;
  readonly positions = new Map<string, Position>();
  /** As it was when the run loaded the thread. */
  revision?: number;
  /** What `Cleanup` calls when the run has ended. Only a root graph's loop has it. */
  end?: (clear: boolean, interruptedAt?: string) => Promise<void>;
  /** The thread's revision after the run's last save. */
  savedRevision?: bigint;
  /** Once one save of a loop fails, later ones would leave a history with a hole in it. */
  failure?: unknown;
  readonly #writerId = randomUUID();

  constructor(
    readonly owner: Runs,
    readonly threadId: string,
    readonly isLoop: boolean,
    readonly leaseId: string,
    /** Whether its saves are conditional. */
    public checked: boolean,
    id?: unknown,
  ) {
    this.id = typeof id === "string" && id ? id : randomUUID();
  }

  condition(): Condition {
    if (this.failure) throw this.failure;
    const { leaseId, revision } = this;
    if (!this.checked || revision === undefined) return { leaseId };
    return { leaseId, writerId: this.#writerId, expectedRevision: this.#saved ? undefined : BigInt(revision) };
  }

  acknowledged(revision: bigint): void {
    this.savedRevision = revision;
  }

  get #saved(): boolean {
    return this.savedRevision !== undefined;
  }

  failed(cause: unknown): unknown {
    if (this.failure) return this.failure;
    let error = cause;
    if (cause instanceof ConflictError) {
      const kept = this.#saved ? "Its earlier steps are kept." : "Nothing of it was stored.";
      const message = `This run was refused, because the thread changed under it: ${cause.message}. ${kept}`;
      error = new ConflictError(message, cause.revision, cause.headId, this.#saved);
    }
    if (this.isLoop) this.failure = error;
    return error;
  }
}

interface Scope {
  /** The loops around this code, innermost last. */
  loops: Run[];
  /** The last load here that was not a loop's. */
  edit?: Run;
}

const scopes = new AsyncLocalStorage<Scope>();
// Before Node.js 24, promises carry no context until a storage is first used. The first run's scope would be global.
scopes.run({ loops: [] }, () => {});

/** The innermost loop around the calling code. */
export function currentLoop(): Run | undefined {
  return scopes.getStore()?.loops.at(-1);
}

export function isNested(config: RunnableConfig): boolean {
  return config.configurable?.__pregel_read !== undefined;
}

function isLoopConfig(config: RunnableConfig): boolean {
  const { control, executionInfo } = config as { control?: unknown; executionInfo?: unknown };
  // A node has `control` too, and may lend its config to `getState`.
  return control !== undefined && config.metadata !== undefined && (isNested(config) || executionInfo === undefined);
}

export class Runs {
  readonly #byMetadata = new WeakMap<object, Run>();

  constructor(
    private readonly checked: boolean,
    private readonly leaseFor: (threadId: string) => string,
  ) {}

  /** Call it before the load's first pause: only until then is the caller's async context the current one. */
  forLoad(config: RunnableConfig, threadId: string): Run {
    const loops = scopes.getStore()?.loops ?? [];
    let run = this.#ofLoop(config, threadId);
    if (!run) {
      run = this.#start(config, threadId, isLoopConfig(config));
      scopes.enterWith(run.isLoop ? { loops: [...loops.slice(-32), run] } : { loops, edit: run });
    }
    if (run.isLoop && config.metadata) this.#byMetadata.set(config.metadata, run);
    return run;
  }

  /** A save that follows no load has no revision to expect, and is unconditional. */
  forSave(config: RunnableConfig, threadId: string): Run {
    const edit = scopes.getStore()?.edit;
    const loaded = edit?.owner === this && edit.threadId === threadId ? edit : undefined;
    return this.#ofLoop(config, threadId) ?? loaded ?? this.#start(config, threadId, false);
  }

  /** Why the loop that is calling has to stop, if it has to. */
  failure(): unknown {
    const scope = scopes.getStore();
    return scope?.edit ? undefined : scope?.loops.at(-1)?.failure;
  }

  #ofLoop(config: RunnableConfig, threadId: string): Run | undefined {
    if (!isLoopConfig(config)) return undefined;
    const known = this.#byMetadata.get(config.metadata as object);
    if (known?.threadId === threadId) return known;
    if (!isNested(config)) return undefined;
    return scopes.getStore()?.loops.findLast((run) => run.owner === this && run.threadId === threadId);
  }

  #start(config: RunnableConfig, threadId: string, isLoop: boolean): Run {
    return new Run(this, threadId, isLoop, this.leaseFor(threadId), this.checked, isLoop && config.metadata?.run_id);
  }
}
