/** Checks one of LangGraph's operations, and puts it in the contract's terms. */
import { create } from "@bufbuild/protobuf";
import type {
  GetOperation,
  IndexConfig,
  ListNamespacesOperation,
  Operation,
  PutOperation,
  SearchOperation,
} from "@langchain/langgraph-checkpoint";
import { count, names, text } from "../../arguments.js";
import {
  type Embedding,
  EmbeddingSchema,
  type ItemKey,
  ItemKeySchema,
  type ItemWrite,
  ItemWriteSchema,
} from "../../contract.js";
import { wireDuration } from "../../durations.js";
import { InvalidArgumentError } from "../../errors.js";
import type { Request } from "../../transport/connection.js";
import { textsToEmbed } from "./texts.js";

export interface TtlOptions {
  /** How many minutes an item lives, unless its put says otherwise. Default: for ever. */
  defaultTtl?: number;
  /** Whether a read restarts an item's time. Default: true. */
  refreshOnRead?: boolean;
  /** It has no effect: the server sweeps, and never shows what has expired. */
  sweepIntervalMinutes?: number;
}

export interface Settings {
  index?: IndexConfig;
  ttl?: TtlOptions;
}

export interface ReadOptions {
  /** Whether to restart the time to live of what is found. Default: the store's `refreshOnRead`. */
  refreshTtl?: boolean;
}

export interface PutOptions {
  /** In minutes, or null for ever. Default: the store's `defaultTtl`. */
  ttl?: number | null;
  /** The write is a ConflictError unless the item is at this revision. 0 means "no such item". */
  expectedRevision?: number;
}

/** Texts, each with the message that waits for its vector. */
export type Unembedded = [string, Embedding][];

export type Step = { documents?: Unembedded; queries?: Unembedded } & (
  | { kind: "get"; message: ItemKey; refresh: boolean }
  | { kind: "write"; message: ItemWrite }
  | { kind: "search"; message: Request<"searchItems">; limit: number }
  | { kind: "list"; message: Request<"listNamespaces">; limit: number }
);

const LONGEST_TTL_MINUTES = 100 * 365 * 24 * 60;

export function stepOf(operation: Operation, settings: Settings): Step {
  if (typeof operation === "object" && operation !== null) {
    if ("namespacePrefix" in operation) return searchStep(operation, settings);
    if ("value" in operation) return writeStep(operation, settings);
    if ("namespace" in operation) return getStep(operation, settings);
    if ("limit" in operation || "matchConditions" in operation) return listStep(operation);
  }
  throw new InvalidArgumentError("An operation of a store is a get, a put, a search or a listing of namespaces.");
}

export function labelsOf(namespace: unknown): string[] {
  if (Array.isArray(namespace)) return namespace.map((label) => text("A label of the namespace", label));
  throw new InvalidArgumentError('A namespace is a list of labels, such as ["users", "u7"].');
}

export function wireTtl(minutes: number | null | undefined) {
  if (minutes == null) return undefined;
  if (typeof minutes === "number" && minutes > 0 && minutes <= LONGEST_TTL_MINUTES) return wireDuration(minutes * 60e3);
  throw new InvalidArgumentError("A store's ttl is a number of minutes, above zero and at most 100 years.");
}

function placeOf({ namespace, key }: GetOperation) {
  const labels = labelsOf(namespace);
  if (!labels.length) throw new InvalidArgumentError("The namespace is empty: give it at least one label.");
  return { namespace: labels, key: text("The key", key) };
}

const refreshes = ({ refreshTtl }: ReadOptions, { ttl }: Settings) => refreshTtl ?? ttl?.refreshOnRead ?? true;
const limitOf = (limit: number) => count("limit", limit, Number.MAX_SAFE_INTEGER) as number;

function getStep(operation: GetOperation & ReadOptions, settings: Settings): Step {
  return { kind: "get", message: create(ItemKeySchema, placeOf(operation)), refresh: refreshes(operation, settings) };
}

function writeStep(operation: PutOperation & PutOptions, settings: Settings): Step {
  const { index = settings.index?.fields, ttl = settings.ttl?.defaultTtl } = operation;
  const revision = count("expectedRevision", operation.expectedRevision, Number.MAX_SAFE_INTEGER);
  const [place, expectedRevision] = [placeOf(operation), revision === undefined ? undefined : BigInt(revision)];
  if (operation.value === null) {
    return {
      kind: "write",
      message: create(ItemWriteSchema, { change: { case: "delete", value: place }, expectedRevision }),
    };
  }
  const value = toJson("value", operation.value);
  const paths = index === false ? [] : (names("index", index ?? undefined) ?? ["$"]);
  const documents: Unembedded = (settings.index ? textsToEmbed(value, paths) : []).map((one) => [
    one,
    create(EmbeddingSchema),
  ]);
  const item = { ...place, value, ttl: wireTtl(ttl), embeddings: documents.map(([, embedding]) => embedding) };
  return {
    kind: "write",
    message: create(ItemWriteSchema, { change: { case: "put", value: item }, expectedRevision }),
    documents,
  };
}

function searchStep(operation: SearchOperation & ReadOptions, settings: Settings): Step {
  const { namespacePrefix, filter, query, limit = 10, offset } = operation;
  if (query && !settings.index) {
    throw new InvalidArgumentError(
      "A query needs an index: new RemoteStore(address, { index: { dims, embeddings } }).",
    );
  }
  const queries: Unembedded = query ? [[text("The query", query), create(EmbeddingSchema)]] : [];
  const message = {
    prefix: labelsOf(namespacePrefix),
    filter: filter == null ? "" : toJson("filter", filter),
    query: queries[0]?.[1],
    offset: count("offset", offset),
    refresh: refreshes(operation, settings),
  };
  return { kind: "search", message, limit: limitOf(limit), queries };
}

function listStep({ matchConditions = [], maxDepth, limit = 100, offset }: ListNamespacesOperation): Step {
  const paths = Object.fromEntries(matchConditions.map(({ matchType, path }) => [matchType, labelsOf(path)]));
  const { prefix, suffix } = paths;
  if (matchConditions.length > [prefix, suffix].filter(Boolean).length) {
    throw new InvalidArgumentError('A listing takes at most one "prefix" and one "suffix".');
  }
  if (maxDepth === 0) throw new InvalidArgumentError("maxDepth must be at least 1.");
  const message = { prefix, suffix, maxDepth: count("maxDepth", maxDepth), offset: count("offset", offset) };
  return { kind: "list", message, limit: limitOf(limit) };
}

/** The prototype is not compared with our own `Object`'s, since a test runner's sandbox has another. */
function isPlainObject(value: unknown): boolean {
  return (
    typeof value === "object" &&
    value !== null &&
    !Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype)
  );
}

/** It refuses what would come back as something else. A filter that lost a condition would find other users' items. */
function toJson(name: "value" | "filter", given: unknown): string {
  if (!isPlainObject(given)) throw new InvalidArgumentError(`The ${name} must be a plain object.`);
  function check(this: Record<string, unknown>, key: string): unknown {
    const value = this[key];
    if (!key.isWellFormed() || (typeof value === "string" && !value.isWellFormed())) {
      throw new TypeError(`${JSON.stringify(key)} has a lone surrogate`);
    }
    const isScalar =
      value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
    const isLeftOut = value === undefined && name === "value" && !Array.isArray(this);
    if (isScalar || isLeftOut || Array.isArray(value) || isPlainObject(value)) return value;
    const what = value === undefined || typeof value === "number" ? value : `of the type ${value.constructor?.name}`;
    throw new TypeError(`${JSON.stringify(key)} is ${what}`);
  }
  try {
    return JSON.stringify(given, check);
  } catch (cause) {
    const advice = "Use only objects, arrays, text, finite numbers, booleans and null.";
    throw new InvalidArgumentError(`The ${name} is not JSON: ${(cause as Error).message}. ${advice}`, { cause });
  }
}
