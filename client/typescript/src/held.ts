/**
 * What the server is known to hold of each thread, so that neither side sends it again.
 *
 * A value's id names the commit that stored it, so an entry can go stale but never wrong.
 */
import { createHash } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { LRUCache } from "lru-cache";
import { type Definition, DefinitionSchema, type Part, PartSchema, type Value, ValueSchema } from "./contract.js";
import { cut, SMALL } from "./encoding/chunks.js";
import { damaged, Writer } from "./encoding/msgpack.js";
import { Extension } from "./encoding/types.js";

const MOST_VALUES = 256;
/** Roughly what the heap pays for a thread or a chunk, and for a value's reference to a chunk. */
const OVERHEAD = 256;
const REFERENCE = 16;

interface Chunk {
  digest: string;
  bytes: Buffer;
}

interface Known {
  id: Buffer;
  chunks: Chunk[];
  /** Where each chunk starts, and then where the last one ends. */
  offsets: number[];
}

interface Place {
  value: Known;
  index: number;
}

const keyOf = (id: Uint8Array) => Buffer.from(id).toString("latin1");

/** Values, oldest first, and for each of their chunks the newest value that has it. */
class Index {
  readonly values = new Map<string, Known>();
  readonly places = new Map<string, Place>();
  size = OVERHEAD;

  add(id: Uint8Array, chunks: Chunk[]): Known {
    const value: Known = { id: Buffer.from(id), chunks, offsets: [0] };
    let offset = 0;
    for (const [index, chunk] of chunks.entries()) {
      offset += chunk.bytes.length;
      value.offsets.push(offset);
      const before = this.places.size;
      if (this.places.set(chunk.digest, { value, index }).size > before) this.size += chunk.bytes.length + OVERHEAD;
    }
    if (!this.values.delete(keyOf(id))) this.size += OVERHEAD + REFERENCE * chunks.length;
    this.values.set(keyOf(id), value);
    return value;
  }

  trim(budget: number): void {
    for (const [key, value] of this.values) {
      if (this.values.size <= MOST_VALUES && this.size <= budget) return;
      this.values.delete(key);
      this.size -= OVERHEAD + REFERENCE * value.chunks.length;
      for (const chunk of value.chunks) {
        if (this.places.get(chunk.digest)?.value !== value) continue;
        this.places.delete(chunk.digest);
        this.size -= chunk.bytes.length + OVERHEAD;
      }
    }
  }
}

interface Piece {
  chunk: Chunk;
  /** Where the receiver has it, if it does. */
  place?: Place;
}

function locate(data: Buffer, indexes: Index[]): Piece[] {
  // The cache counts a chunk once, so one that repeats must be in memory once.
  const fresh = new Map<string, Chunk>();
  let last: Place | undefined;
  return cut(data).map((bytes) => {
    // Most chunks follow the one that they followed before. Comparing is cheaper than hashing.
    const following = last?.value.chunks[last.index + 1];
    if (last && following?.bytes.equals(bytes)) {
      last = { value: last.value, index: last.index + 1 };
      return { chunk: following, place: last };
    }
    const digest = createHash("sha256").update(bytes).digest("binary");
    last = undefined;
    for (const index of indexes) last ??= index.places.get(digest);
    if (last) return { chunk: last.value.chunks[last.index] as Chunk, place: last };
    // A copy of its own, or the chunk would keep the whole value or a slab of Buffer's pool alive.
    const chunk = fresh.get(digest) ?? { digest, bytes: Buffer.from(new Uint8Array(bytes).buffer) };
    fresh.set(digest, chunk);
    return { chunk };
  });
}

export class Cache {
  readonly #threads: LRUCache<string, Index>;

  constructor(private readonly budget: number) {
    this.#threads = new LRUCache({ maxSize: Math.max(1, budget), sizeCalculation: (index) => index.size });
  }

  forget(threadId: string): void {
    this.#threads.delete(threadId);
  }

  /** Starts a request that carries values. */
  outgoing(threadId: string): Outgoing {
    return new Outgoing(this.#threads.get(threadId) ?? new Index(), (change) => this.#change(threadId, change));
  }

  /** Starts a read. It keeps what it names alive, whatever the cache drops before the answer comes. */
  incoming(threadId: string): Incoming {
    const values = [...(this.#threads.get(threadId)?.values.values() ?? [])].reverse();
    return new Incoming(values, (change) => this.#change(threadId, change));
  }

  #change(threadId: string, change: (index: Index) => void): void {
    const index = this.#threads.get(threadId) ?? new Index();
    this.#threads.delete(threadId);
    change(index);
    index.trim(this.budget);
    if (index.values.size) this.#threads.set(threadId, index);
  }
}

type Changer = (change: (index: Index) => void) => void;

export function whole(data: Uint8Array): Value {
  return create(ValueSchema, { form: { case: "data", value: data } });
}

export class Outgoing {
  readonly definitions: Definition[] = [];
  readonly #defined = new Index();
  readonly #reused: Known[] = [];

  constructor(
    private readonly held: Index,
    private readonly change: Changer,
  ) {}

  value(data: Buffer): Value {
    if (data.length < SMALL) return whole(data);
    const pieces = locate(data, [this.#defined, this.held]);
    const chunks = pieces.map((piece) => piece.chunk);
    const isSame = (value: Known) =>
      value.offsets.at(-1) === data.length && value.chunks.every((chunk, at) => chunk.digest === chunks[at]?.digest);
    const hasNew = pieces.some((piece) => !piece.place);
    let known = hasNew ? undefined : [...this.held.values.values()].findLast(isSame);
    if (known) this.#reused.push(known);
    else {
      const defined = pieces.at(-1)?.place?.value;
      known = defined && isSame(defined) ? defined : this.#define(pieces, chunks);
    }
    return create(ValueSchema, { form: { case: "id", value: known.id } });
  }

  acknowledged(prefix: Uint8Array): void {
    this.change((index) => {
      for (const value of this.#reused) index.add(value.id, value.chunks);
      if (!prefix.length) return;
      for (const value of this.#defined.values.values()) index.add(Buffer.concat([prefix, value.id]), value.chunks);
    });
  }

  #define(pieces: Piece[], chunks: Chunk[]): Known {
    const parts: Part[] = [];
    let last: Place | undefined;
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
    const id = Buffer.alloc(count < 256 ? 1 : 4);
    id.writeUIntBE(count, 0, id.length);
    this.definitions.push(create(DefinitionSchema, { id, parts }));
    return this.#defined.add(id, chunks);
  }
}

export class Incoming {
  readonly sharing: { heldIds: Uint8Array[] };
  /** Values as runs of slices. A page of a long history would not fit in memory if each were joined at once. */
  readonly #ropes = new Map<string, () => Uint8Array[]>();

  constructor(
    held: Known[],
    private readonly change: Changer,
  ) {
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
    return value.form.case === "id" ? Buffer.concat(this.#rope(value.form.value)) : wholeBytes(value);
  }

  /** Adds these values to the cache. */
  keep(values: Value[]): void {
    this.change((index) => {
      for (const { form } of values) {
        if (form.case !== "id") continue;
        const known = index.values.get(keyOf(form.value));
        const pieces = () => locate(Buffer.concat(this.#rope(form.value)), [index]).map((piece) => piece.chunk);
        index.add(form.value, known?.chunks ?? pieces());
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

export function wholeBytes({ form }: Value): Uint8Array {
  if (form.case === "data") return form.value;
  if (form.case !== "json") throw damaged("the answer leaves it out");
  const writer = new Writer();
  writer.extension(Extension.json, () => writer.raw(Buffer.from(form.value)));
  return writer.finish();
}
