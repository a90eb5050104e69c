import { GraphCallbackHandler, type GraphInterruptEvent } from "@langchain/langgraph";
import { LRUCache } from "lru-cache";
import { checkOptions } from "../arguments.js";
import { ConflictError, HeldError, InvalidArgumentError } from "../errors.js";
import { warnOnce } from "../warnings.js";
import type { Run } from "./run.js";
import { currentLoop } from "./runs.js";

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
  /** The chains that began outside any graph's loop. It is bounded, since a dropped stream never reports its end. */
  readonly #outermost = new LRUCache<string, { end?: Run["end"]; pause?: GraphInterruptEvent }>({ max: 10_000 });

  constructor(options: CleanupOptions = {}) {
    super();
    checkOptions("Cleanup", options, ["onInterrupt", "onFinish"]);
    const { onInterrupt = "keep", onFinish = "keep" } = options;
    if (![onInterrupt, onFinish].every((choice) => choice === "keep" || choice === "clear")) {
      throw new InvalidArgumentError('onInterrupt and onFinish are each "keep" or "clear".');
    }
    this.#onInterrupt = onInterrupt;
    this.#onFinish = onFinish;
  }

  override handleChainStart(_chain: unknown, _inputs: unknown, chainId: string, parentId?: string): void {
    if (currentLoop()) this.#note(parentId);
    else this.#outermost.set(chainId, {});
  }

  override handleInterrupt(pause: GraphInterruptEvent): void {
    this.#note(pause.runId, { pause });
  }

  /** A chain's end is reported in its reader's async context, so its run is noted from inside. */
  #note(chainId = "", more = {}): void {
    const [chain, run] = [this.#outermost.get(chainId), currentLoop()];
    if (chain && run) Object.assign(chain, { end: run.end }, more);
  }

  override handleChainError(_error: unknown, chainId: string): void {
    this.#outermost.delete(chainId);
  }

  /** LangChain logs what this throws, and still gives the caller the run's result, which is saved. */
  override async handleChainEnd(_outputs: unknown, chainId: string): Promise<void> {
    const { end, pause } = this.#outermost.get(chainId) ?? {};
    this.#outermost.delete(chainId);
    // A breakpoint writes nothing, and its thread would look like one whose run had died.
    const breakpoint = pause?.interrupts.length === 0 ? pause.checkpointId : undefined;
    try {
      await end?.((pause ? this.#onInterrupt : this.#onFinish) === "clear", breakpoint);
    } catch (error) {
      if (error instanceof HeldError) warnOnce("held", `Cleanup left a thread. ${error.message}`);
      else if (!(error instanceof ConflictError)) throw error;
    }
  }
}
