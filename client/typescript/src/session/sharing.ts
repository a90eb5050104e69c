/** Spells the values of a request or an answer in terms of those that both sides already hold. */
import { create } from "@bufbuild/protobuf";
import { type Definition, DefinitionSchema, type Part, PartSchema, type Value, ValueSchema } from "../contract.js";
import { SMALL } from "../encoding/chunks.js";
import { damaged, TokenWriter } from "../encoding/msgpack.js";
import { Extension } from "../encoding/types.js";
import {
  type Blob,
  type Chunk,
  type ChunkLocation,
  keyOf,
  locate,
  type Piece,
  ThreadCache,
  type ValueCache,
} from "./value-cache.js";

/** Makes a value that travels as its own bytes, and not as an id. */
export function inline(data: Uint8Array): Value {
  return create(ValueSchema, { form: { case: "data", value: data } });
}

/** The values of one request. Each new one becomes a Definition, under an id that is local to the request. */
export class Outgoing {
  readonly definitions: Definition[] = [];
  readonly #defined = new ThreadCache();
  readonly #reused: Blob[] = [];
  readonly #held: ThreadCache;

  constructor(
    private readonly valueCache: ValueCache,
    private readonly threadId: string,
  ) {
    this.#held = valueCache.get(threadId);
  }

  value(data: Buffer): Value {
    if (data.length < SMALL) return inline(data);
    const pieces = locate(data, [this.#defined, this.#held]);
    const chunks = pieces.map((piece) => piece.chunk);
    const isSame = (value: Blob) =>
      value.offsets.at(-1) === data.length && value.chunks.every((chunk, at) => chunk.digest === chunks[at]?.digest);
    const hasNew = pieces.some((piece) => !piece.place);
    let known = hasNew ? undefined : [...this.#held.values.values()].findLast(isSame);
    if (known) this.#reused.push(known);
    else {
      const defined = pieces.at(-1)?.place?.value;
      known = defined && isSame(defined) ? defined : this.#define(pieces, chunks);
    }
    return create(ValueSchema, { form: { case: "id", value: known.id } });
  }

  acknowledged(prefix: Uint8Array): void {
    this.valueCache.update(this.threadId, (cache) => {
      for (const value of this.#reused) cache.add(value.id, value.chunks);
      if (!prefix.length) return;
      for (const value of this.#defined.values.values()) cache.add(Buffer.concat([prefix, value.id]), value.chunks);
    });
  }

  #define(pieces: Piece[], chunks: Chunk[]): Blob {
    const parts: Part[] = [];
    let last: ChunkLocation | undefined;
    for (const { chunk, place } of pieces) {
      let part = parts.at(-1);
      const continues = place ? place.value === last?.value && place.index === last.index + 1 : true;
      if (!part || !continues) {
        const copy = place && { sourceId: place.value.id, offset: BigInt(place.value.offsets[place.index] ?? 0) };
        part = create(PartSchema, copy);
        parts.push(part);
      }
      if (place) part.length += BigInt(chunk.bytes.length);
      else part.chunks.push(chunk.bytes);
      last = place;
    }
    const count = this.definitions.length;
    const localId = Buffer.alloc(count < 256 ? 1 : 4);
    localId.writeUIntBE(count, 0, localId.length);
    this.definitions.push(create(DefinitionSchema, { id: localId, parts }));
    return this.#defined.add(localId, chunks);
  }
}

/** The values of one answer. It keeps the blobs that its request named, even if the cache drops them meanwhile. */
export class Incoming {
  readonly sharing: { heldIds: Uint8Array[] };
  /** Each value is kept as a list of slices. A page of a long history would not fit in memory if each were joined at once. */
  readonly #ropes = new Map<string, () => Uint8Array[]>();

  constructor(
    private readonly valueCache: ValueCache,
    private readonly threadId: string,
  ) {
    const held = [...valueCache.get(threadId).values.values()].reverse();
    this.sharing = { heldIds: held.map((value) => value.id) };
    for (const value of held) this.#ropes.set(keyOf(value.id), () => value.chunks.map((chunk) => chunk.bytes));
  }

  define(definitions: Definition[]): void {
    for (const { id, parts } of definitions) {
      const rope: Uint8Array[] = [];
      const sources = new Map<string, Rope>();
      for (const { sourceId, offset, length, chunks } of parts) {
        if (length) {
          const source = sources.get(keyOf(sourceId)) ?? new Rope(this.#rope(sourceId));
          sources.set(keyOf(sourceId), source);
          source.copy(Number(offset), Number(length), rope);
        }
        for (const chunk of chunks) rope.push(chunk);
      }
      this.#ropes.set(keyOf(id), () => rope);
    }
  }

  bytes(value: Value): Uint8Array {
    return value.form.case === "id" ? Buffer.concat(this.#rope(value.form.value)) : inlineBytes(value);
  }

  /** Adds these values to the cache. */
  keep(values: Value[]): void {
    this.valueCache.update(this.threadId, (cache) => {
      for (const { form } of values) {
        if (form.case !== "id") continue;
        const known = cache.values.get(keyOf(form.value));
        const pieces = () => locate(Buffer.concat(this.#rope(form.value)), [cache]).map((piece) => piece.chunk);
        cache.add(form.value, known?.chunks ?? pieces());
      }
    });
  }

  #rope(id: Uint8Array): Uint8Array[] {
    const rope = this.#ropes.get(keyOf(id));
    if (!rope) throw damaged("the answer names a value that it does not define");
    return rope();
  }
}

class Rope {
  readonly #ends: number[] = [];

  constructor(private readonly slices: Uint8Array[]) {
    for (const slice of slices) this.#ends.push((this.#ends.at(-1) ?? 0) + slice.length);
  }

  copy(offset: number, length: number, target: Uint8Array[]): void {
    const ends = this.#ends;
    const end = offset + length;
    if (offset < 0 || length < 0 || end > (ends.at(-1) ?? 0)) throw damaged("the answer copies past a value's end");
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((ends[middle] as number) <= offset) low = middle + 1;
      else high = middle;
    }
    for (let start = ends[low - 1] ?? 0; start < end; start = ends[low++] as number) {
      const slice = this.slices[low] as Uint8Array;
      const entire = start >= offset && start + slice.length <= end;
      target.push(entire ? slice : slice.subarray(Math.max(0, offset - start), end - start));
    }
  }
}

export function inlineBytes({ form }: Value): Uint8Array {
  if (form.case === "data") return form.value;
  if (form.case !== "json") throw damaged("the answer leaves it out");
  const writer = new TokenWriter();
  writer.extension(Extension.json, () => writer.raw(Buffer.from(form.value)));
  return writer.finish();
}
