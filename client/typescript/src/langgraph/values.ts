/** LangGraph's values in the portable encoding, or through the user's own serializer. */
import { createHash } from "node:crypto";
import { Document } from "@langchain/core/documents";
import type { Serializable } from "@langchain/core/load/serializable";
import * as messages from "@langchain/core/messages";
import { Overwrite, Send } from "@langchain/langgraph";
import {
  DeltaSnapshot,
  INTERRUPT,
  isDeltaSnapshot,
  JsonPlusSerializer,
  type SerializerProtocol,
} from "@langchain/langgraph-checkpoint";
import { LRUCache } from "lru-cache";
import { decodeInto } from "../encoding/decoder.js";
import { encode, encodeEntry, hasMessageShape } from "../encoding/encoder.js";
import { type Dialect, isPlainObject, Message, Opaque, setOwn, TypedObject } from "../encoding/types.js";
import { buildMessage, lowerMessage } from "./messages.js";
import { BRANCH, isDeferred } from "./tasks.js";

type Fields = Record<string, unknown>;

const LANGGRAPH = "langgraph";
const SERIALIZABLE = "Serializable";
const DOCUMENT = "Document";
const stock = new JsonPlusSerializer();

function lowerSend({ node, args, timeout }: Send): TypedObject {
  if (!timeout) return new TypedObject(LANGGRAPH, "Send", { node, arg: args });
  const seconds = (milliseconds?: number) => (milliseconds === undefined ? null : milliseconds / 1000);
  const { runTimeout, idleTimeout, refreshOn = "auto" } = timeout;
  const policy = { run_timeout: seconds(runTimeout), idle_timeout: seconds(idleTimeout), refresh_on: refreshOn };
  return new TypedObject(LANGGRAPH, "Send", { node, arg: args, timeout: policy });
}

function buildSend({ node, arg, timeout }: Fields): Send {
  const milliseconds = (seconds: unknown) => (typeof seconds === "number" ? seconds * 1000 : undefined);
  const policy = isPlainObject(timeout) && {
    runTimeout: milliseconds(timeout.run_timeout),
    idleTimeout: milliseconds(timeout.idle_timeout),
    refreshOn: timeout.refresh_on as "auto",
  };
  // The constructor would copy the argument, and a copy does not know which record it was.
  return Object.assign(new Send(node as string, undefined, policy ? { timeout: policy } : undefined), { args: arg });
}

function lower(value: object): Message | TypedObject | undefined {
  // A message that does not fit the shared shape, such as one with a number for its id, is kept in LangChain's form.
  const message = messages.BaseMessage.isInstance(value) ? lowerMessage(value) : undefined;
  if (message && hasMessageShape(message)) return message;
  if (value.constructor === Document) return new TypedObject("js", DOCUMENT, { ...(value as object) });
  if (isDeltaSnapshot(value)) return new TypedObject(LANGGRAPH, "DeltaSnapshot", value.value);
  const { lg_name: name, lc_serializable: serializable } = value as Fields;
  if (name === "Send") return lowerSend(value as Send);
  if (name === "Overwrite") return new TypedObject(LANGGRAPH, "Overwrite", (value as Overwrite).value);
  if (serializable === true && "toJSON" in value)
    return new TypedObject("js", SERIALIZABLE, (value as Serializable).toJSON());
  return undefined;
}

function build(value: Message | TypedObject | Opaque): unknown {
  if (value instanceof Message) return buildMessage(value);
  if (!(value instanceof TypedObject)) return value;
  if (value.language === "js" && value.type === DOCUMENT && isPlainObject(value.value)) {
    return Object.setPrototypeOf(value.value, Document.prototype);
  }
  if (value.language !== LANGGRAPH) return value;
  if (value.type === "DeltaSnapshot") return new DeltaSnapshot(value.value);
  if (value.type === "Overwrite") return new Overwrite(value.value);
  return value.type === "Send" ? buildSend(value.value as Fields) : value;
}

/** Classes are compared by name, because a program may have loaded two copies of LangChain. */
function keepsClass(value: object): boolean {
  return !messages.BaseMessage.isInstance(value) || Object.hasOwn(messages, value.constructor.name);
}

/** A cycle is replaced by the same text as in LangGraph's own serializer. */
export const portable: Dialect = { lower, build, keepsClass, cycle: "[Circular]" };

/** Python's barrier has to be a set, and JavaScript's is an array. */
function convertJoin(value: unknown, convert: (names: Iterable<unknown>) => unknown): unknown {
  if (isDeferred(value)) return [convertJoin(value[0], convert), value[1]];
  return Array.isArray(value) || value instanceof Set ? convert(value) : value;
}

/** Interrupts are plain objects here, so only their channel tells what they are. */
function lowerInterrupts(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(lowerInterrupts);
  if (!isPlainObject(value) || typeof value.id !== "string") return value;
  const { value: question, id, ...rest } = value;
  return new TypedObject(LANGGRAPH, "Interrupt", { value: question, id, ...rest });
}

const TRANSPARENT = new Set<unknown>([...Object.values(messages), Date, Set, Map, Uint8Array, Send, Overwrite]);

/** Identifies an item by its content, unless it holds an object whose content the portable encoding may not see. */
function fingerprint(item: unknown): string | undefined {
  let hidden = false;
  const watch = (value: object) => {
    hidden ||= !TRANSPARENT.has(value.constructor);
    return hidden ? new TypedObject("", "", null) : lower(value);
  };
  try {
    const data = encode(item, { lower: watch, isQuiet: true });
    return hidden ? undefined : createHash("sha256").update(data).digest("base64");
  } catch {
    return undefined;
  }
}

export class Values {
  /** What the user's serializer made of each item. Encrypting it again would give other bytes, to be stored again. */
  readonly #serialized: LRUCache<string, Opaque>;

  constructor(
    private readonly serde: SerializerProtocol | undefined,
    cacheBytes: number,
  ) {
    const sizeCalculation = (value: Opaque, key: string) => value.data.length + key.length + 256;
    this.#serialized = new LRUCache({ maxSize: Math.max(1, cacheBytes), sizeCalculation });
  }

  /** With the user's own serializer, nothing of the state may be stored in the clear. */
  get isPortable(): boolean {
    return !this.serde;
  }

  /** Reads all of the value before its first pause, so the caller may change it once this returns. */
  async encode(threadId: string, source: Fields, channel: string, previous?: Fields): Promise<Buffer> {
    const value = source[channel];
    if (channel.startsWith("join:")) return encode(convertJoin(value, (names) => new Set(names)));
    if (this.serde && !channel.startsWith(BRANCH)) {
      const serialize = (item: unknown) => this.#serialize(threadId, item);
      return encode(await (Array.isArray(value) ? Promise.all(value.map(serialize)) : serialize(value)));
    }
    if (channel === INTERRUPT) return encode(lowerInterrupts(value), portable);
    return encodeEntry(source, channel, portable, previous);
  }

  /** Stores the value in `target[channel]`. */
  async decode(threadId: string, target: Fields, channel: string, data: Uint8Array): Promise<unknown> {
    // Serializers are asynchronous and the decoder is not: one pass finds what they must load, another puts it in.
    const found: (TypedObject | Opaque)[] = [];
    const isLoaded = (value: Message | TypedObject | Opaque): value is TypedObject | Opaque =>
      !(value instanceof Message) &&
      value.language === "js" &&
      (value instanceof Opaque || value.type === SERIALIZABLE);
    const collect = (value: Message | TypedObject | Opaque) =>
      isLoaded(value) && found.push(value) ? value : build(value);
    let value = decodeInto(target, channel, data, { build: collect });
    if (found.length) {
      const loaded = (await Promise.all(found.map((one) => this.#load(threadId, one)))).values();
      value = decodeInto(target, channel, data, { build: (one) => (isLoaded(one) ? loaded.next().value : build(one)) });
    }
    if (channel.startsWith("join:")) setOwn(target, channel, convertJoin(value, Array.from));
    return target[channel];
  }

  async #serialize(threadId: string, item: unknown): Promise<Opaque> {
    if (item instanceof Opaque) return item;
    const content = fingerprint(item);
    const key = content && content + threadId;
    const known = key && this.#serialized.get(key);
    if (known) return known;
    const serialized = new Opaque("js", ...(await (this.serde ?? stock).dumpsTyped(item)));
    return this.#remember(key, serialized);
  }

  #remember(key: string | undefined, { language, format, data }: Opaque): Opaque {
    // A serializer may hand bytes through, and their owner may change them.
    const serialized = (key && this.#serialized.get(key)) || new Opaque(language, format, new Uint8Array(data));
    if (key) this.#serialized.set(key, serialized);
    return serialized;
  }

  async #load(threadId: string, stored: TypedObject | Opaque): Promise<unknown> {
    // LangChain's loader has the allow-list for its own classes.
    if (stored instanceof TypedObject) return stock.loadsTyped(...(await stock.dumpsTyped(stored.value)));
    const item: unknown = await (this.serde ?? stock).loadsTyped(stored.format, new Uint8Array(stored.data));
    const content = this.serde && fingerprint(item);
    if (content) this.#remember(content + threadId, stored);
    return item;
  }
}
