import { GraphCallbackHandler, type GraphInterruptEvent } from "@langchain/langgraph";
import { LRUCache } from "lru-cache";
import { ConflictError, InvalidArgumentError } from "../errors.js";
import { currentLoop, type Run } from "./runs.js";

export interface CleanupOptions {
  onInterrupt?: "keep" | "clear";
  onFinish?: "keep" | "clear";
}

/**
 * Whether to keep or clear a thread when a run pauses, and when one finishes. LangGraph.js does not tell a saver that
 * a run has ended, so this goes in the graph's `callbacks`.
 *
 * Clearing deletes the thread, after the run's last save and only if nothing has been written since. A run that fails
 * or is cancelled clears nothing, and neither does a subgraph or `updateState`.
 */
export class Cleanup extends GraphCallbackHandler {
  override name = "checkpointd.Cleanup";
  override awaitHandlers = true;
  readonly #onInterrupt: string;
  readonly #onFinish: string;
  /** The chains that began outside any graph's loop. A stream that is dropped never reports its end. */
  readonly #outermost = new LRUCache<string, true>({ max: 100_000 });
  readonly #pauses = new WeakMap<Run, GraphInterruptEvent>();

  constructor({ onInterrupt = "keep", onFinish = "keep" }: CleanupOptions = {}) {
    super();
    if (![onInterrupt, onFinish].every((choice) => choice === "keep" || choice === "clear")) {
      throw new InvalidArgumentError('onInterrupt and onFinish are each "keep" or "clear".');
    }
    this.#onInterrupt = onInterrupt;
    this.#onFinish = onFinish;
  }

  override handleChainStart(_chain: unknown, _inputs: unknown, chainId: string): void {
    if (!currentLoop()) this.#outermost.set(chainId, true);
  }

  override handleInterrupt(event: GraphInterruptEvent): void {
    const run = currentLoop();
    if (run) this.#pauses.set(run, event);
  }

  override handleChainError(_error: unknown, chainId: string): void {
    this.#outermost.delete(chainId);
  }

  /** LangChain logs what this throws, and still gives the caller the run's result, which is saved. */
  override async handleChainEnd(_outputs: unknown, chainId: string): Promise<void> {
    const run = currentLoop();
    if (!this.#outermost.delete(chainId) || !run) return;
    const pause = this.#pauses.get(run);
    // A breakpoint writes nothing, and its thread would look like one whose run had died.
    const breakpoint = pause?.interrupts.length === 0 ? pause.checkpointId : undefined;
    try {
      await run.end?.((pause ? this.#onInterrupt : this.#onFinish) === "clear", breakpoint);
    } catch (error) {
      if (!(error instanceof ConflictError)) throw error;
    }
  }
}
