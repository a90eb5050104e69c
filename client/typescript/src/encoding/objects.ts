/**
 * JavaScript's own classes that the encoding has no extension for. Each is stored as a record of the language `js`,
 * whose value is what other languages read. The list is closed, so no stored name is ever looked up.
 */
import { types } from "node:util";
import { isPlainObject, setOwn, TypedObject } from "./types.js";

interface Codec {
  /** Returns the record's value. */
  lower(value: never): unknown;
  /** Returns undefined, or throws, if the stored value has another shape. */
  build(stored: unknown): unknown;
}

const ifBytes = (stored: unknown, build: (bytes: Uint8Array<ArrayBuffer>) => unknown) =>
  stored instanceof Uint8Array ? build(stored as Uint8Array<ArrayBuffer>) : undefined;
const bytesOf = (view: ArrayBufferView) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

const list = (type: { from(items: never[]): unknown }): Codec => ({
  lower: (array: Iterable<unknown>) => Array.from(array),
  build: (stored) => (Array.isArray(stored) ? type.from(stored as never[]) : undefined),
});
const text = (type: new (text: string) => object): Codec => ({
  lower: String,
  build: (stored) => (typeof stored === "string" ? new type(stored) : undefined),
});
const boxed: Codec = { lower: (value: object) => value.valueOf(), build: Object };

const INTEGER_ARRAYS = [Int8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array];
const CODECS = new Map<string, Codec>([
  ...INTEGER_ARRAYS.map((type) => [type.name, list(type)] as const),
  ...[Float32Array, Float64Array, BigInt64Array, BigUint64Array].map((type) => [type.name, list(type)] as const),
  ...[URL, URLSearchParams].map((type) => [type.name, text(type)] as const),
  ...["Number", "String", "Boolean", "BigInt"].map((name) => [name, boxed] as const),
  ["Buffer", { lower: bytesOf, build: (stored) => ifBytes(stored, ({ buffer }) => Buffer.from(buffer)) }],
  ["DataView", { lower: bytesOf, build: (stored) => ifBytes(stored, ({ buffer }) => new DataView(buffer)) }],
  [
    "ArrayBuffer",
    {
      lower: (value: ArrayBuffer) => new Uint8Array(value),
      build: (stored) => ifBytes(stored, ({ buffer }) => buffer),
    },
  ],
  // A valid date has an extension of its own.
  ["Date", { lower: () => null, build: (stored) => (stored === null ? new Date(Number.NaN) : undefined) }],
]);

const ERRORS = [Error, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

export const isBuiltInError = (name: string) => ERRORS.some((type) => type.name === name);

/** Classes are told by their tags and not by `instanceof`, which fails under Jest and in any other `vm` context. */
export function lowerBuiltIn(value: object): TypedObject | undefined {
  if (types.isDate(value) && !Number.isNaN(value.getTime())) return undefined;
  const type = Buffer.isBuffer(value) ? "Buffer" : Object.prototype.toString.call(value).slice("[object ".length, -1);
  const codec = CODECS.get(type);
  return codec && new TypedObject("js", type, codec.lower(value as never));
}

/** Returns the record itself if it is not one of these, or cannot be built here, such as with a newer RegExp flag. */
export function buildBuiltIn(record: TypedObject): unknown {
  const { type, value } = record;
  if (type === "undefined") return undefined;
  try {
    if (type.startsWith("text:") && typeof value === "string") return restoreText(value, type.slice("text:".length));
    if (type.startsWith("keys:") && isPlainObject(value)) return restoreKeys(value, type.slice("keys:".length));
    if (type === "Error" && isPlainObject(value) && typeof value.message === "string") {
      const error = new (ERRORS.find(({ name }) => name === value.name) ?? Error)(value.message);
      if (typeof value.name === "string" && value.name !== error.name) error.name = value.name;
      return error;
    }
    if (type === "bigint" && (typeof value === "number" || typeof value === "string")) return BigInt(value);
    if (type === "RegExp" && isPlainObject(value)) return new RegExp(value.source as string, value.flags as string);
    return CODECS.get(type)?.build(value) ?? record;
  } catch {
    return record;
  }
}

/** Text that was cut in the middle of an emoji is not UTF-8. Its record's type has what the replacement loses. */
export function textType(value: string): string {
  const replaced = value.match(/[\p{Surrogate}\ufffd]/gu) ?? [];
  return `text:${Buffer.from(replaced.join(""), "utf16le").toString("base64")}`;
}

function restoreText(value: string, lost: string): string {
  const units = Buffer.from(lost, "base64").toString("utf16le");
  let next = 0;
  return value.replaceAll("\ufffd", (replacement) => units[next++] ?? replacement);
}

/** The same for an object with such keys. Its record's type has the true keys, as JSON, which has escapes for them. */
export function withWellFormedKeys(fields: Record<string, unknown>, keys: string[]): TypedObject {
  const [taken, originals, renamed] = [new Set(keys), new Map<string, string>(), {}];
  for (const key of keys) {
    let name = key.toWellFormed();
    if (name !== key) {
      // Two keys can have the same replacement, and neither entry may be lost.
      while (taken.has(name) || originals.has(name)) name += "\ufffd";
      originals.set(name, key);
    }
    setOwn(renamed, name, fields[key]);
  }
  return new TypedObject("js", `keys:${JSON.stringify([...originals])}`, renamed);
}

function restoreKeys(value: Record<string, unknown>, pairs: string): object {
  const originals = new Map<string, string>(JSON.parse(pairs));
  const restored = {};
  for (const [key, item] of Object.entries(value)) setOwn(restored, originals.get(key) ?? key, item);
  return restored;
}
