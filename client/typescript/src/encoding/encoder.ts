import { types } from "node:util";
import { InvalidArgumentError, LimitExceededError } from "../errors.js";
import { warnOnce } from "../warnings.js";
import { TokenWriter } from "./msgpack.js";
import { isBuiltInError, lowerBuiltIn, textType, withWellFormedKeys } from "./objects.js";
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
  const encoder = new Encoder(dialect, key);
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

/** Returns how a container names one of its items, as in `.total` or `[3]`. */
function pathTo(item: unknown, container: object): string {
  const isMap = types.isMap(container);
  const entries: [unknown, unknown][] = isMap ? [...container] : Object.entries(container);
  const [key] = entries.find(([, one]) => one === item) ?? [];
  if (typeof key !== "string") return "[…]";
  return Array.isArray(container) ? `[${key}]` : /^[\w$]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
}

const classOf = (value: object): string => Object.getPrototypeOf(value)?.constructor?.name ?? "Object";

class Encoder extends TokenWriter {
  readonly #enclosing: object[] = [];
  #depth = 0;

  constructor(
    private readonly dialect: Dialect,
    private readonly key: string,
  ) {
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
    else {
      if (value !== null) this.#warn(value, `a ${typeof value}`, "null");
      this.constant(null);
    }
  }

  /** Names the place and the class of a value that will not come back as it was, once for each key of the state. */
  #warn(value: unknown, what: string, readsAs: string): void {
    if (this.dialect.isQuiet) return;
    const chain = this.#enclosing.at(-1) === value ? this.#enclosing : [...this.#enclosing, value];
    const steps = chain.slice(1).map((item, index) => pathTo(item, chain[index] as object));
    // A graph's input is saved whole before its keys are, and is one cause with them.
    if (this.key !== "__start__" || !steps.length) steps.unshift(`.${this.key}`);
    const place = JSON.stringify(steps.join("").replace(/^\./, "").slice(0, 200));
    warnOnce(
      `${what} in ${steps[0]}`,
      `The value at ${place} is ${what}, and will be read back as ${readsAs}. Store plain data in its place.`,
    );
  }

  #string(value: string): void {
    if (value.isWellFormed()) this.text(value);
    else this.#record("js", textType(value), () => this.text(value));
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
      this.#warn(value, "an object that holds itself", `one with the text ${this.dialect.cycle} in it`);
      this.text(this.dialect.cycle);
      return;
    }
    this.#enclosing.push(value);
    const records = recordTypes.get(value);
    if (records) this.#records(records, () => this.#content(value, previous));
    else this.#content(value, previous);
    this.#enclosing.pop();
  }

  #content(value: object, previous: unknown): void {
    if (Array.isArray(value)) {
      if (value.constructor !== Array) this.#checkClass(value, "Array");
      this.#list(value, previous);
    } else if (isPlainObject(value) && typeof value.toJSON !== "function") this.#fields(value, previous);
    else {
      const lowered = this.dialect.lower?.(value);
      if (lowered && this.dialect.keepsClass?.(value) === false) this.#checkClass(value, "its standard class");
      if (!this.#extensionOf(lowered ?? value)) this.#instance(value);
    }
  }

  /** Writes one of this package's own classes, or returns false. */
  #extensionOf(value: object): boolean {
    if (value instanceof Message) this.extension(Extension.message, () => this.#fields(messageFields(value)));
    else if (value instanceof TypedObject) this.#record(value.language, value.type, () => this.#alone(value.value));
    else if (value instanceof TypedText) this.extension(Extension[value.type], () => this.raw(typedBytes(value)));
    else if (value instanceof UnknownExtension) this.extension(value.code, () => this.raw(value.data));
    else if (value instanceof Opaque) {
      // A Buffer would get a record of its own, and the third item has to be plain bytes.
      const data = new Uint8Array(value.data.buffer, value.data.byteOffset, value.data.length);
      this.extension(Extension.opaque, () => this.#list([value.language, value.format, data]));
    } else return false;
    return true;
  }

  #instance(value: object): void {
    // A record adds levels, which must not take a value past the limit. There it is stored without its type.
    const record = this.#depth + 3 <= MAX_DEPTH ? lowerBuiltIn(value) : undefined;
    let readsAs = "Object";
    if (record) {
      readsAs = record.type;
      this.#extensionOf(record);
    } else if (types.isUint8Array(value)) {
      readsAs = "Uint8Array";
      this.bytes(value);
    } else if (types.isSet(value)) {
      readsAs = "Set";
      this.#set(value);
    } else if (types.isMap(value)) {
      readsAs = "Map";
      this.#mapObject(value);
    } else if (types.isDate(value)) {
      readsAs = "Date";
      this.#date(value);
    } else if (types.isRegExp(value)) {
      readsAs = "RegExp";
      this.#record("js", "RegExp", () => this.#fields({ source: value.source, flags: value.flags }));
    } else if (value instanceof Error || types.isNativeError(value)) {
      readsAs = isBuiltInError(value.name) ? value.name : "Error";
      this.#record("js", "Error", () => this.#fields({ name: value.name, message: value.message }));
    } else if ("toJSON" in value && typeof value.toJSON === "function") {
      readsAs = "what its toJSON returns";
      const plain: unknown = value.toJSON();
      if (plain === value || isPlainObject(plain)) this.#fields(plain as object);
      else this.#alone(plain);
    } else if (value instanceof Promise || value instanceof Blob) {
      // These have no fields, so they would be stored as an empty map.
      throw new InvalidArgumentError(`A ${classOf(value)} cannot be stored. Await its content, and store that.`);
    } else this.#fields(value);
    this.#checkClass(value, readsAs);
  }

  #checkClass(value: object, readsAs: string): void {
    const name = classOf(value);
    if (name !== readsAs) this.#warn(value, `of the class ${name || "(anonymous)"}`, readsAs);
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
    const fields = object as Record<string, unknown>;
    let keys = Object.keys(fields);
    if (keys.every((key) => isData(fields[key]) && key.isWellFormed())) {
      this.#entries(fields, keys, previous);
      return;
    }
    for (const key of keys.filter((key) => !isData(fields[key]) && key !== "toJSON")) {
      this.#warn(fields[key], `a ${typeof fields[key]}`, "absent");
    }
    keys = keys.filter((key) => isData(fields[key]));
    // The record adds a level, which must not take a value past the limit.
    if (this.#depth >= MAX_DEPTH / 2 || keys.every((key) => key.isWellFormed())) this.#entries(fields, keys, previous);
    else this.#extensionOf(withWellFormedKeys(fields, keys));
  }

  #entries(fields: Record<string, unknown>, keys: string[], previous?: unknown): void {
    const spellings = spellingsOf(fields, previous);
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
    const spellings = keySpellings.get(map);
    const plain = [...map.keys()].every((key) => typeof key === "string" && !spellings?.has(key));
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

/** Whether the decoder would take it. A thread that held any other message could not be read again. */
export function hasMessageShape({ role, content, id, name, toolCalls, toolCallId, extras }: Message): boolean {
  const texts = [role, id ?? "", name ?? "", toolCallId ?? "", Array.isArray(content) ? "" : content];
  return texts.every((text) => typeof text === "string") && toolCalls.every(isPlainObject) && isPlainObject(extras);
}

function messageFields(message: Message): Record<string, unknown> {
  const { role, content, id, name, toolCalls, toolCallId, extras, type } = message;
  if (!hasMessageShape(message)) {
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
