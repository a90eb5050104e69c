import { isUtf8 } from "node:buffer";
import { CheckpointdError } from "../errors.js";
import { damaged, TokenReader } from "./msgpack.js";
import { buildBuiltIn } from "./objects.js";
import { dateTexts, itemSpellings, keyOrders, keySpellings, recordTypes, remember, type Spelling } from "./origins.js";
import {
  type Dialect,
  Extension,
  isPlainObject,
  MAX_DEPTH,
  Message,
  Opaque,
  setOwn,
  TypedObject,
  TypedText,
  UnknownExtension,
} from "./types.js";

/** Builds fresh objects, which share no memory with `data`. Bytes that are not a value are a DataLossError. */
export function decode(data: Uint8Array, dialect: Dialect = {}): unknown {
  return decodeInto({}, "value", data, dialect);
}

/** As `decode`, and stores the value in `target`, which then knows how a primitive was spelled. */
export function decodeInto(target: Record<string, unknown>, key: string, data: Uint8Array, dialect: Dialect): unknown {
  const decoder = new Decoder(Buffer.from(data.buffer, data.byteOffset, data.length), dialect);
  const value = decoder.value(0);
  if (decoder.position !== data.length) throw damaged("bytes follow its end");
  if (decoder.spelling) remember(itemSpellings, target, key, decoder.spelling);
  setOwn(target, key, value);
  return value;
}

class Decoder extends TokenReader {
  /** This is set if the value just read is a primitive that would not be written as it was read. */
  spelling: Spelling | undefined;

  constructor(
    data: Buffer,
    private readonly dialect: Dialect,
  ) {
    super(data);
  }

  value(depth: number): unknown {
    const start = this.position;
    const kind = this.next();
    let { inexact } = this;
    let value: unknown;
    if (kind === "scalar") value = this.scalar;
    else if (kind === "text") value = this.#text(this.size);
    else if (kind === "bytes") value = this.#bytes(this.size);
    else if (kind === "list") value = this.#list(this.size, deeper(depth));
    else if (kind === "map") value = this.#map(this.size, deeper(depth));
    else {
      value = this.#extension(this.scalar as number, this.size, depth);
      inexact = typeof value !== "object" || value === null;
    }
    this.spelling = inexact ? { value, bytes: new Uint8Array(this.data.subarray(start, this.position)) } : undefined;
    return value;
  }

  #text(size: number): string {
    const start = this.take(size);
    const text = this.data.toString("utf8", start, this.position);
    if (text.includes("\ufffd") && !isUtf8(this.data.subarray(start, this.position))) {
      throw damaged("its text is not UTF-8");
    }
    return text;
  }

  #bytes(size: number): Uint8Array {
    return new Uint8Array(this.data.subarray(this.take(size), this.position));
  }

  #list(count: number, depth: number): unknown[] {
    const list: unknown[] = [];
    for (let index = 0; index < count; index++) {
      list.push(this.value(depth));
      if (this.spelling) remember(itemSpellings, list, index, this.spelling);
    }
    return list;
  }

  /** Returns an object if all the keys are plain text, and a Map otherwise. */
  #map(count: number, depth: number): object {
    let map: Record<string, unknown> | Map<unknown, unknown> = {};
    let order: string[] | undefined;
    for (let index = 0; index < count; index++) {
      const key = this.value(depth);
      if ((typeof key !== "string" || this.spelling) && !(map instanceof Map)) map = asMap(map);
      if (this.spelling) remember(keySpellings, map, key, this.spelling);
      const value = this.value(depth);
      if (this.spelling) remember(itemSpellings, map, key, this.spelling);
      if (map instanceof Map) {
        map.set(key, value);
        continue;
      }
      if (!order && startsWithDigit(key as string)) {
        order = Object.keys(map);
        keyOrders.set(map, order);
      }
      order?.push(key as string);
      setOwn(map, key as string, value);
    }
    return map;
  }

  #extension(code: number, size: number, depth: number): unknown {
    switch (code) {
      case Extension.datetime:
        return datetime(this.#text(size));
      case Extension.date:
        return typed("date", this.#text(size));
      case Extension.decimal:
        return typed("decimal", this.#text(size));
      case Extension.uuid: {
        if (size !== 16) throw damaged("a UUID is not 16 bytes long");
        const hex = this.data.toString("hex", this.take(size), this.position);
        return typed("uuid", hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
      }
      case Extension.json:
        return json(this.#text(size), depth);
      case Extension.set:
        return set(this.#payload("list", size, depth) as unknown[]);
      case Extension.message:
        return this.#build(message(this.#payload("map", size, depth)));
      case Extension.record:
        return this.#record(new TypedObject(...triple(this.#payload("list", size, depth))));
      case Extension.opaque: {
        const [language, format, data] = triple(this.#payload("list", size, depth));
        if (!(data instanceof Uint8Array)) throw damaged("an opaque value holds no bytes");
        return this.#build(new Opaque(language, format, data));
      }
      default:
        return new UnknownExtension(code, this.#bytes(size));
    }
  }

  #payload(kind: "list" | "map", size: number, depth: number): object {
    const outerEnd = this.end;
    const start = this.take(size);
    this.end = this.position;
    this.position = start;
    if (this.next() !== kind) throw damaged(`an extension does not hold a ${kind}`);
    const value = kind === "list" ? this.#list(this.size, deeper(depth)) : this.#map(this.size, deeper(depth));
    if (this.position !== this.end) throw damaged("bytes follow the end of an extension");
    this.end = outerEnd;
    return value;
  }

  #build(value: Message | TypedObject | Opaque): unknown {
    try {
      return this.dialect.build ? this.dialect.build(value) : value;
    } catch (cause) {
      if (cause instanceof CheckpointdError) throw cause;
      throw Object.assign(damaged("a message or record does not have the fields of its type"), { cause });
    }
  }

  #record(record: TypedObject): unknown {
    const isOurs = record.language === "js";
    if (isOurs && record.type === "Map" && isPlainObject(record.value)) return asMap(record.value);
    const native = isOurs ? buildBuiltIn(record) : record;
    const built = native === record ? this.#build(record) : native;
    if (built !== record) return built;
    const { language, type, value } = record;
    if (typeof value === "object" && value !== null) {
      recordTypes.set(value, [[language, type], ...(recordTypes.get(value) ?? [])]);
    }
    return value;
  }
}

function deeper(depth: number): number {
  if (depth >= MAX_DEPTH) throw damaged(`it nests more than ${MAX_DEPTH} deep`);
  return depth + 1;
}

function startsWithDigit(key: string): boolean {
  const code = key.charCodeAt(0);
  return code >= 48 && code <= 57;
}

function asMap(object: Record<string, unknown>): Map<unknown, unknown> {
  const map = new Map((keyOrders.get(object) ?? Object.keys(object)).map((key) => [key, object[key]]));
  const spellings = itemSpellings.get(object);
  if (spellings) itemSpellings.set(map, spellings);
  return map;
}

function set(members: unknown[]): Set<unknown> {
  const result = new Set(members);
  for (const spelling of itemSpellings.get(members)?.values() ?? []) {
    remember(keySpellings, result, spelling.value, spelling);
  }
  return result;
}

function typed(type: TypedText["type"], text: string): TypedText {
  try {
    return new TypedText(type, text);
  } catch {
    throw damaged(`a ${type} is not in its form`);
  }
}

function datetime(text: string): Date | TypedText {
  const checked = typed("datetime", text);
  const date = new Date(/(Z|[+-]\d\d:\d\d)$/.test(text) ? text : Number.NaN);
  if (Number.isNaN(date.getTime())) return checked;
  dateTexts.set(date, text);
  return date;
}

function json(text: string, depth: number): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw damaged("its JSON is not valid");
  }
  const check = (item: unknown, level: number): void => {
    if (typeof item !== "object" || item === null) return;
    const inner = deeper(level);
    for (const child of Object.values(item)) check(child, inner);
  };
  check(value, depth);
  return value;
}

function triple(payload: object): [string, string, unknown] {
  const items = payload as unknown[];
  if (items.length !== 3 || typeof items[0] !== "string" || typeof items[1] !== "string") {
    throw damaged("a record or an opaque value does not name its language and type");
  }
  return [items[0], items[1], items[2]];
}

function message(fields: object): Message {
  const { role, content, id, name, tool_calls, tool_call_id, extras, type } = fields as Record<string, unknown>;
  const isText = (value: unknown) => typeof value === "string";
  const valid =
    isText(role) &&
    (isText(content) || Array.isArray(content)) &&
    [id, name, tool_call_id].every((value) => value == null || isText(value)) &&
    (tool_calls == null || (Array.isArray(tool_calls) && tool_calls.every(isPlainObject))) &&
    (extras == null || isPlainObject(extras)) &&
    (type == null || (Array.isArray(type) && type.length === 2 && type.every(isText)));
  if (!valid) throw damaged("a message does not have the documented shape");
  return new Message({
    role,
    content,
    id: id ?? undefined,
    name: name ?? undefined,
    toolCalls: tool_calls,
    toolCallId: tool_call_id ?? undefined,
    extras,
    type: type ?? undefined,
  } as unknown as Message);
}
