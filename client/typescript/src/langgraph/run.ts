import { randomUUID } from "node:crypto";
import { ConflictError, type GraphChangedError } from "../errors.js";
import type { Condition, Writer } from "../session/outbox.js";
import type { RunClaim } from "./expect.js";
import type { Progress } from "./internals.js";

/** What a namespace's last checkpoint leaves for the next to compare itself with. */
export interface Position {
  id: string;
  values?: Record<string, unknown>;
  next: string[];
  /** The node of each Send. */
  sent: string[];
  preview: string;
  /** Whether an undo or a restore made it, or else `updateState`. */
  origin?: "restore" | "update";
}

/** Every saver marks the run ids that it generates, as UUIDs of version 8 whose last group starts with c4ec. */
const GENERATED_ID = /^[0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f]{3}-[0-9a-f]{4}-c4ec[0-9a-f]{8}$/;

/** A generated id that comes back, as in the last snapshot's metadata, does not name this run. */
function runIdFrom(given: unknown): string {
  if (typeof given === "string" && given && !GENERATED_ID.test(given)) return given;
  const random = randomUUID();
  return `${random.slice(0, 14)}8${random.slice(15, 24)}c4ec${random.slice(28)}`;
}

export interface RunOptions {
  threadId: string;
  leaseId: string;
  /** Whether it is a graph's loop. The other runs are reads, calls of `updateState` and direct saves. */
  isLoop: boolean;
  isConditional: boolean;
  /** The run id that the caller gave. */
  id?: unknown;
  /** A loop's RunControl. */
  control?: unknown;
  progress?: Progress;
  /** The run from one of whose nodes this one was started, on the same thread. */
  outer?: Run;
}

/** One run on one thread, with its subgraphs: what it has loaded and saved, and the condition of its next save. */
export class Run implements Writer {
  readonly id: string;
  readonly writerId = randomUUID();
  readonly threadId: string;
  readonly leaseId: string;
  readonly isLoop: boolean;
  readonly control: unknown;
  readonly progress?: Progress;
  readonly positions = new Map<string, Position>();
  /** The last message that was written under each root checkpoint, until its child is saved. */
  readonly writtenPreviews = new Map<string, string>();
  /** The task ids under which it has written answers. A Command's are the null task, or the ids of its interrupts. */
  readonly resumed = new Set<string>();
  /** The nodes of the Sends that its root graph wrote last, by the path of the task that sent them. */
  sends?: { checkpointId: string; byPath: Map<string, string[]> };
  /** Why it cannot resume what it has loaded. This is cleared once it shows that it has new input. */
  graphChange?: GraphChangedError;
  /** Whether its saves are refused once another writer has written. */
  isConditional: boolean;
  /** Whether it was started with `expect`. */
  respectsClaims = false;
  /** Whether it has an expectation, and cannot be told from a loop that a wrapper hides. */
  mayBeLoop = false;
  /** Whether it is an edit that has handed over a save, and none has failed. */
  isEditing = false;
  /** The checkpoint of which this edit has made a child. */
  editedId?: string;
  claim?: RunClaim;
  /** The thread's revision when the run loaded it. */
  loadedRevision?: number;
  /** The thread's revision after the run's last save. */
  savedRevision?: number;
  /** Once one save of a loop fails, later ones would leave a history with a hole in it. */
  failure?: unknown;
  /** What `Cleanup` calls when the run has ended. Only a root graph's loop has it. */
  end?: (clear: boolean, interruptedAt?: string) => Promise<void>;
  /** Whether a `Cleanup` has deleted its thread. */
  isCleared = false;
  #highestRevision = 0;
  #outer?: Run;

  constructor(options: RunOptions) {
    this.id = runIdFrom(options.id);
    this.threadId = options.threadId;
    this.leaseId = options.leaseId;
    this.isLoop = options.isLoop;
    this.isConditional = options.isConditional;
    this.control = options.control;
    this.progress = options.progress;
    this.#outer = options.outer;
  }

  get hasSaved(): boolean {
    return this.savedRevision !== undefined;
  }

  /** Notes a revision that the server has given. If the thread is ever below it, the database has lost writes. */
  observe(revision: number): void {
    this.#highestRevision = Math.max(this.#highestRevision, revision);
  }

  condition(): Condition {
    if (this.failure) throw this.failure;
    const { leaseId, loadedRevision, writerId } = this;
    // An edit from inside a run is no rival of that run, and writes as a part of it, unless another has written since.
    if (this.#outer && !this.#outer.#isCurrentAt(loadedRevision ?? 0)) this.#outer = undefined;
    const own = { leaseId, minRevision: BigInt(this.#highestRevision), respectClaim: this.respectsClaims };
    if (this.#outer) return { ...this.#outer.condition(), leaseId };
    if (!this.isConditional || loadedRevision === undefined) return own;
    return { ...own, writerId, expectedRevision: this.hasSaved ? undefined : BigInt(loadedRevision) };
  }

  acknowledged(revision: bigint): void {
    this.savedRevision = Number(revision);
    this.observe(this.savedRevision);
    this.#outer?.acknowledged(revision);
  }

  failed(cause: unknown): unknown {
    if (this.failure) return this.failure;
    const error = cause instanceof ConflictError ? this.#conflict(cause) : cause;
    if (this.isLoop) this.failure = error;
    this.isEditing = false;
    return error;
  }

  /** Call it when the run turns out to resume. */
  refuseIfGraphChanged(): void {
    if (this.graphChange) throw this.failed(this.graphChange);
  }

  /** Refuses all its later saves. */
  supersede(revision = this.#highestRevision, headId?: string): void {
    this.failed(new ConflictError("a newer run of this saver has taken it over", revision, headId));
  }

  #isCurrentAt(revision: number): boolean {
    return !this.failure && (this.savedRevision ?? this.loadedRevision ?? 0) >= revision;
  }

  #conflict({ message, revision, headId }: ConflictError): ConflictError {
    const kept = this.hasSaved ? "Its earlier steps are kept." : "Nothing of it was stored.";
    const text =
      `This run was refused, because the thread ${JSON.stringify(this.threadId)} changed under it: ${message}. ${kept} ` +
      "Two runs have overlapped, or one has called another graph with its own thread id and without its config. " +
      "Let one run end before the next starts, or give that graph the node's config or a thread of its own.";
    return new ConflictError(text, revision, headId, this.hasSaved);
  }
}
