import { InvalidArgumentError, LimitExceededError } from "../errors.js";
import { TokenWriter } from "./msgpack.js";
import { dateTexts, itemSpellings, keySpellings, recordTypes, type Spellings } from "./origins.js";
import {
  type Dialect,
  Extension,
  isPlainObject,
  MAX_DEPTH,
  Message,
  Opaque,
  TypedObject,
  TypedText,
  UnknownExtension,
} from "./types.js";

export function encode(value: unknown, dialect: Dialect = {}): Buffer {
  return encodeEntry({ value }, "value", dialect);
}

/**
 * Encodes `source[key]`. `previous` is what was read in the place of `source`: reducers copy lists and objects, and
 * a copy does not know how the primitives in it were spelled.
 */
export function encodeEntry(source: Record<string, unknown>, key: string, dialect: Dialect, previous?: object): Buffer {
  const encoder = new Encoder(dialect);
  encoder.item(source[key], key, spellingsOf(source, previous), previous);
  return encoder.finish();
}

function spellingsOf(container: object, previous: unknown): Spellings | undefined {
  return itemSpellings.get(container) ?? itemSpellings.get(previous as object);
}

/** As in JSON, these are left out of a map, and are null in a list. */
function isData(value: unknown): boolean {
  return typeof value !== "function" && typeof value !== "symbol";
}

class Encoder extends TokenWriter {
  readonly #enclosing: object[] = [];
  #depth = 0;

  constructor(private readonly dialect: Dialect) {
    super();
  }

  item(value: unknown, key: unknown, spellings?: Spellings, previous?: unknown): void {
    if (typeof value === "object" && value !== null) {
      this.#object(value, (previous as Record<string, unknown> | undefined)?.[key as string]);
      return;
    }
    const spelling = spellings?.get(key);
    if (spelling && Object.is(spelling.value, value)) this.raw(spelling.bytes);
    else if (typeof value === "string") this.#string(value);
    else if (typeof value === "number") this.number(value);
    else if (typeof value === "boolean") this.constant(value);
    else if (typeof value === "bigint") this.#bigint(value);
    else if (value === undefined) this.#record("js", "undefined", () => this.constant(null));
    else this.constant(null);
  }

  /** Text that was cut in the middle of an emoji is not UTF-8. Its record's type has what the replacement loses. */
  #string(value: string): void {
    if (value.isWellFormed()) {
      this.text(value);
      return;
    }
    const replaced = value.match(/[\p{Surrogate}\ufffd]/gu) ?? [];
    const units = Buffer.from(replaced.join(""), "utf16le").toString("base64");
    this.#record("js", `text:${units}`, () => this.text(value));
  }

  #bigint(value: bigint): void {
    if (Number.isSafeInteger(Number(value))) this.#record("js", "bigint", () => this.number(Number(value)));
    else if (value >= -(2n ** 63n) && value < 2n ** 64n) this.wide(value);
    else this.#record("js", "bigint", () => this.text(value.toString()));
  }

  #object(value: object, previous: unknown): void {
    if (this.#enclosing.includes(value)) {
      if (this.dialect.cycle === undefined)
        throw new InvalidArgumentError("A value that holds itself cannot be stored.");
      this.text(this.dialect.cycle);
      return;
    }
    this.#enclosing.push(value);
    const types = recordTypes.get(value);
    if (types) this.#records(types, () => this.#content(value, previous));
    else this.#content(value, previous);
    this.#enclosing.pop();
  }

  #content(value: object, previous: unknown): void {
    if (Array.isArray(value)) this.#list(value, previous);
    else if (isPlainObject(value) && typeof value.toJSON !== "function") this.#fields(value, previous);
    else this.#instance(this.dialect.lower?.(value) ?? value);
  }

  #instance(value: object): void {
    if (value instanceof Message) this.extension(Extension.message, () => this.#fields(messageFields(value)));
    else if (value instanceof TypedObject) this.#record(value.language, value.type, () => this.#alone(value.value));
    else if (value instanceof Uint8Array) this.bytes(value);
    else if (value instanceof Set) this.#set(value);
    else if (value instanceof Map) this.#mapObject(value);
    else if (value instanceof Date) this.#date(value);
    else if (value instanceof TypedText) this.extension(Extension[value.type], () => this.raw(typedBytes(value)));
    else if (value instanceof UnknownExtension) this.extension(value.code, () => this.raw(value.data));
    else if (value instanceof Opaque) {
      this.extension(Extension.opaque, () => this.#list([value.language, value.format, value.data]));
    } else if (value instanceof RegExp) {
      this.#record("js", "RegExp", () => this.#fields({ source: value.source, flags: value.flags }));
    } else if (value instanceof Error) {
      this.#record("js", "Error", () => this.#fields({ name: value.name, message: value.message }));
    } else if ("toJSON" in value && typeof value.toJSON === "function") {
      const plain: unknown = value.toJSON();
      if (plain === value || isPlainObject(plain)) this.#fields(plain as object);
      else this.#alone(plain);
    } else if (value instanceof ArrayBuffer || value instanceof Promise || value instanceof Blob) {
      // These have no fields, so they would be stored as an empty map.
      throw new InvalidArgumentError(`A ${value.constructor.name} cannot be stored. Store a Uint8Array or plain data.`);
    } else this.#fields(value);
  }

  #alone(value: unknown): void {
    this.item(value, undefined);
  }

  #list(list: unknown[], previous?: unknown): void {
    const spellings = spellingsOf(list, previous);
    this.#enter();
    this.list(list.length);
    for (let index = 0; index < list.length; index++) this.item(list[index], index, spellings, previous);
    this.#depth--;
  }

  #fields(object: object, previous?: unknown): void {
    const spellings = spellingsOf(object, previous);
    const fields = object as Record<string, unknown>;
    const keys = Object.keys(fields).filter((key) => isData(fields[key]));
    this.#enter();
    this.map(keys.length);
    for (const key of keys) {
      this.text(key);
      this.item(fields[key], key, spellings, previous);
    }
    this.#depth--;
  }

  #set(set: Set<unknown>): void {
    this.extension(Extension.set, () => {
      this.#enter();
      this.list(set.size);
      for (const member of set) this.item(member, member, keySpellings.get(set));
      this.#depth--;
    });
  }

  #mapObject(map: Map<unknown, unknown>): void {
    const entries = () => {
      this.#enter();
      this.map(map.size);
      for (const [key, value] of map) {
        this.item(key, key, keySpellings.get(map));
        this.item(value, key, itemSpellings.get(map));
      }
      this.#depth--;
    };
    // With text keys alone it would come back as an object.
    const plain = !keySpellings.has(map) && [...map.keys()].every((key) => typeof key === "string");
    if (plain) this.#record("js", "Map", entries);
    else entries();
  }

  #date(date: Date): void {
    if (Number.isNaN(date.getTime())) {
      this.constant(null);
      return;
    }
    const read = dateTexts.get(date);
    const unchanged = read !== undefined && Date.parse(read) === date.getTime();
    const text = unchanged ? read : date.toISOString().replace("Z", "000+00:00").replace(".000000", "");
    this.extension(Extension.datetime, () => this.raw(Buffer.from(text)));
  }

  #records([outer, ...inner]: [string, string][], writeValue: () => void): void {
    if (outer) this.#record(...outer, () => this.#records(inner, writeValue));
    else writeValue();
  }

  #record(language: string, type: string, writeValue: () => void): void {
    this.extension(Extension.record, () => {
      this.#enter();
      this.list(3);
      this.text(language);
      this.text(type);
      writeValue();
      this.#depth--;
    });
  }

  #enter(): void {
    if (++this.#depth > MAX_DEPTH) {
      throw new LimitExceededError(`A value nests more than ${MAX_DEPTH} deep.`, "nesting", MAX_DEPTH);
    }
  }
}

function typedBytes({ type, text }: TypedText): Buffer {
  return type === "uuid" ? Buffer.from(text.replaceAll("-", ""), "hex") : Buffer.from(text);
}

function messageFields(message: Message): Record<string, unknown> {
  const { role, content, id, name, toolCalls, toolCallId, extras, type } = message;
  // What the decoder would refuse must not be stored: the thread could not be read again.
  const texts = [role, id ?? "", name ?? "", toolCallId ?? "", Array.isArray(content) ? "" : content];
  if (!texts.every((text) => typeof text === "string") || !toolCalls.every(isPlainObject) || !isPlainObject(extras)) {
    throw new InvalidArgumentError("A message's role, ids and name must be text, and its content text or a list.");
  }
  const fields: Record<string, unknown> = { role, content };
  if (id) fields.id = id;
  if (name) fields.name = name;
  if (toolCalls.length) fields.tool_calls = toolCalls;
  if (toolCallId) fields.tool_call_id = toolCallId;
  if (Object.keys(extras).length) fields.extras = extras;
  if (type) fields.type = type;
  return fields;
}
