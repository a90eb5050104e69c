/**
 * LangGraph.js tells a saver neither which run a call belongs to, nor when a run has ended. This file, and no other,
 * relies on how it builds its configs and wraps a store. The tests of conflicts, expect, steering and the store fail
 * if a release changes that.
 */
import { getEventListeners } from "node:events";
import type { RunnableConfig } from "@langchain/core/runnables";

/** Whether this is the config of a node, or of a graph that a node has called. */
export function isNested(config: RunnableConfig | undefined): boolean {
  return config?.configurable?.__pregel_read !== undefined;
}

/** Returns the RunControl, which a graph's loop shares with its subgraphs. A user may share one between runs too. */
export function controlOf(config: RunnableConfig): unknown {
  return (config as { control?: unknown }).control;
}

/** Whether a graph's loop is calling. Each loop has a `metadata` object of its own, which comes back with each save. */
export function isLoopConfig(config: RunnableConfig): boolean {
  // A node has a RunControl too, and may lend its config to `getState`.
  const isNode = (config as { executionInfo?: unknown }).executionInfo !== undefined;
  return controlOf(config) !== undefined && config.metadata !== undefined && (isNested(config) || !isNode);
}

/** Whether `getState` or `updateState` of a root graph has passed its call on to a subgraph. */
export function isPassedToSubgraph(config: RunnableConfig): boolean {
  return config.configurable?.__pregel_checkpointer !== undefined && !isNested(config);
}

/** Has a subgraph take its input, although the graph around it resumes. Its loop goes on with this same object. */
export function startAfresh(config: RunnableConfig): void {
  delete config.configurable?.__pregel_resuming;
}

/**
 * A run wraps its store in an AsyncBatchedStore, which merges the calls of all its nodes into one `batch`. It takes a
 * store with these two properties for one of its own kind, and gives its batches to `merged` instead.
 */
export function divertMergedBatches(store: object, merged: object): void {
  Object.defineProperties(store, { lg_name: { value: "AsyncBatchedStore" }, store: { value: merged } });
}

/** What gets the batches of a node's `config.store`. */
export function mergedBatchesOf(store: object | undefined): object | undefined {
  return (store as { store?: object } | undefined)?.store;
}

/**
 * Tells from a run's AbortSignal how far the run is. LangChain listens to that signal for as long as the run's caller
 * waits for output, and LangGraph adds other listeners while nodes run.
 */
export class Progress {
  readonly #signal?: AbortSignal;
  /** The source of LangChain's listener, which is made anew for each chunk. It is the only one while a run loads. */
  readonly #caller?: string;

  constructor(signal: AbortSignal | undefined) {
    this.#signal = signal;
    const [first, second] = this.#listeners();
    if (!second) this.#caller = first;
  }

  /** It is false for a graph that is streamed as a part of a sequence, which has no signal of its own. */
  get showsEnd(): boolean {
    return this.#caller !== undefined;
  }

  get isCancelled(): boolean {
    return this.#signal?.aborted === true;
  }

  get hasEnded(): boolean {
    return this.isCancelled || (this.#caller !== undefined && !this.#listeners().includes(this.#caller));
  }

  get isRunningNodes(): boolean {
    return this.showsEnd && this.#listeners().some((listener) => listener !== this.#caller);
  }

  #listeners(): string[] {
    return this.#signal ? getEventListeners(this.#signal, "abort").map(String) : [];
  }
}
