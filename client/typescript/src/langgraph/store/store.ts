import {
  BaseStore,
  type IndexConfig,
  type Item,
  type MatchCondition,
  type Operation,
  type OperationResults,
  type SearchItem,
  validateNamespace,
} from "@langchain/langgraph-checkpoint";
import { checkFunction, checkOptions, names } from "../../arguments.js";
import { InvalidArgumentError } from "../../errors.js";
import { CONNECTION_OPTIONS, Connection, type ConnectionOptions } from "../../transport/connection.js";
import { divertMergedBatches, mergedBatchesOf } from "../internals.js";
import { runBatch, runMerged } from "./batch.js";
import { labelsOf, type PutOptions, type ReadOptions, type Settings, type TtlOptions, wireTtl } from "./steps.js";

export interface RemoteStoreOptions extends ConnectionOptions {
  /** For a search by meaning. This process embeds, and the server ranks. */
  index?: IndexConfig;
  ttl?: TtlOptions;
}

/** Pass `revision` as `expectedRevision`. */
type WithRevision<T> = T & { revision: number };
type SearchOptions = Parameters<BaseStore["search"]>[1] & ReadOptions;

/** It is registered, so that the ES module finds a store of the CommonJS build. */
const OWNER = Symbol.for("checkpointd.RemoteStore");

/** Keeps long-term memory in checkpointd. */
export class RemoteStore extends BaseStore {
  readonly #connection: Connection;
  readonly #settings: Settings;

  /** @param address `HOST:PORT` or `tls://HOST:PORT`. Default: `CHECKPOINTD_ADDRESS`, or `127.0.0.1:7733`. */
  constructor(address?: string, options: RemoteStoreOptions = {}) {
    checkOptions("RemoteStore", options, ["index", "ttl", ...CONNECTION_OPTIONS]);
    super();
    const { index, ttl = {} } = options;
    checkOptions("A store's ttl", ttl, ["defaultTtl", "refreshOnRead", "sweepIntervalMinutes"]);
    wireTtl(ttl.defaultTtl);
    if (index !== undefined) {
      checkOptions("A store's index", index, ["dims", "embeddings", "fields"]);
      checkFunction("index.embeddings.embedDocuments", index.embeddings?.embedDocuments);
      checkFunction("index.embeddings.embedQuery", index.embeddings.embedQuery);
      names("index.fields", index.fields);
    }
    this.#settings = { index: index && { ...index, fields: index.fields?.length ? index.fields : ["$"] }, ttl };
    this.#connection = new Connection(address, options);
    const batch = (operations: Operation[]) => runMerged(this.#connection, this.#settings, operations);
    divertMergedBatches(this, { batch, [OWNER]: this });
  }

  /** The store of a node's or a tool's config. `config.store` is a wrapper, which drops a write's options. */
  static of(config: { store?: BaseStore }): RemoteStore {
    const owner = (mergedBatchesOf(config?.store) as { [OWNER]?: RemoteStore } | undefined)?.[OWNER];
    if (owner) return owner;
    throw new InvalidArgumentError("This config has no RemoteStore: give the graph one, with compile({ store }).");
  }

  /** The operations run in order, and each sees the writes before it. */
  async batch<Op extends Operation[]>(operations: Op): Promise<OperationResults<Op>> {
    return (await runBatch(this.#connection, this.#settings, operations)) as OperationResults<Op>;
  }

  override async get(namespace: string[], key: string, options: ReadOptions = {}): Promise<WithRevision<Item> | null> {
    checkOptions("get", options, ["refreshTtl"]);
    return this.#run({ namespace, key, ...options });
  }

  /** @param index The paths to embed in place of the store's `fields`, or false for none. */
  override async put(
    namespace: string[],
    key: string,
    value: Item["value"],
    index?: false | string[],
    options: PutOptions = {},
  ): Promise<void> {
    checkOptions("put", options, ["ttl", "expectedRevision"]);
    validateNamespace(labelsOf(namespace));
    await this.#run({ namespace, key, value, index, ...options });
  }

  override async delete(
    namespace: string[],
    key: string,
    options: Pick<PutOptions, "expectedRevision"> = {},
  ): Promise<void> {
    checkOptions("delete", options, ["expectedRevision"]);
    await this.#run({ namespace, key, value: null, ...options });
  }

  override async search(namespacePrefix: string[], options: SearchOptions = {}): Promise<WithRevision<SearchItem>[]> {
    checkOptions("search", options, ["filter", "query", "limit", "offset", "refreshTtl"]);
    return this.#run({ namespacePrefix, ...options });
  }

  override async listNamespaces(options: Parameters<BaseStore["listNamespaces"]>[0] = {}): Promise<string[][]> {
    checkOptions("listNamespaces", options, ["prefix", "suffix", "maxDepth", "limit", "offset"]);
    const { prefix = [], suffix = [], maxDepth, limit = 100, offset = 0 } = options;
    const matchConditions: MatchCondition[] = [
      { matchType: "prefix", path: prefix },
      { matchType: "suffix", path: suffix },
    ];
    return this.#run({ matchConditions, maxDepth, limit, offset });
  }

  /** Erases the namespace and all that are below it, and gives the count of their items. */
  async deleteNamespace(prefix: string[]): Promise<number> {
    for (let total = 0; ; ) {
      const { deletedItems, hasMore } = await this.#connection.call("deleteNamespace", { prefix: labelsOf(prefix) });
      total += Number(deletedItems);
      if (!hasMore) return total;
    }
  }

  /** Waits for the writes that have been sent, and then disconnects. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  async #run<Result>(operation: Operation): Promise<Result> {
    return (await this.batch([operation]))[0] as Result;
  }
}
