/**
 * Remembers which values the server holds for each thread, so that neither side sends them again.
 *
 * A value's id names the commit that stored it, so an entry can go stale but can never be wrong.
 */
import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import { cut } from "../encoding/chunks.js";

const MOST_VALUES = 256;
/** Roughly what the heap pays for a thread or a chunk, and for a value's reference to a chunk. */
const OVERHEAD = 256;
const REFERENCE = 16;

export interface Chunk {
  digest: string;
  bytes: Buffer;
}

/** An encoded value, with the id under which the server holds it. */
export interface Blob {
  id: Buffer;
  chunks: Chunk[];
  /** Where each chunk starts, and then where the last one ends. */
  offsets: number[];
}

export interface ChunkLocation {
  value: Blob;
  index: number;
}

export const keyOf = (id: Uint8Array) => Buffer.from(id).toString("latin1");

/** Holds one thread's blobs, oldest first, and finds the newest blob that has a given chunk. */
export class ThreadCache {
  readonly values = new Map<string, Blob>();
  readonly locations = new Map<string, ChunkLocation>();
  size = OVERHEAD;

  add(id: Uint8Array, chunks: Chunk[]): Blob {
    const value: Blob = { id: Buffer.from(id), chunks, offsets: [0] };
    let offset = 0;
    for (const [index, chunk] of chunks.entries()) {
      offset += chunk.bytes.length;
      value.offsets.push(offset);
      const before = this.locations.size;
      if (this.locations.set(chunk.digest, { value, index }).size > before) this.size += chunk.bytes.length + OVERHEAD;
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
        if (this.locations.get(chunk.digest)?.value !== value) continue;
        this.locations.delete(chunk.digest);
        this.size -= chunk.bytes.length + OVERHEAD;
      }
    }
  }
}

export interface Piece {
  chunk: Chunk;
  /** This is set if the server already holds the chunk. */
  place?: ChunkLocation;
}

const digestOf = (bytes: Buffer) => createHash("sha256").update(bytes).digest("binary");

function find(digest: string, caches: ThreadCache[]): ChunkLocation | undefined {
  let place: ChunkLocation | undefined;
  for (const cache of caches) place ??= cache.locations.get(digest);
  return place;
}

/** The chunks after `place`, if they spell `rest`. So a large message is cut once, and not at each save of its list. */
function chunksAfter(place: ChunkLocation | undefined, rest: Buffer): Buffer[] | undefined {
  const chunks: Buffer[] = [];
  for (let at = 0; at < rest.length; ) {
    const bytes = place?.value.chunks[place.index + 1 + chunks.length]?.bytes;
    if (!bytes?.equals(rest.subarray(at, at + bytes.length))) return undefined;
    chunks.push(bytes);
    at += bytes.length;
  }
  return chunks;
}

/** Cuts a value into chunks, and looks each one up in the caches. */
export function locate(data: Buffer, caches: ThreadCache[]): Piece[] {
  // The cache counts a chunk once, so one that repeats must be in memory once.
  const fresh = new Map<string, Chunk>();
  let last: ChunkLocation | undefined;
  return cut(data, (head, rest) => chunksAfter(find(digestOf(head), caches), rest)).map((bytes) => {
    // Most chunks follow the one that they followed before. Comparing is cheaper than hashing.
    const following = last?.value.chunks[last.index + 1];
    if (last && following?.bytes.equals(bytes)) {
      last = { value: last.value, index: last.index + 1 };
      return { chunk: following, place: last };
    }
    const digest = digestOf(bytes);
    last = find(digest, caches);
    if (last) return { chunk: last.value.chunks[last.index] as Chunk, place: last };
    // The chunk is copied, because a view would keep the whole value or a slab of Buffer's pool alive.
    const chunk = fresh.get(digest) ?? { digest, bytes: Buffer.from(new Uint8Array(bytes).buffer) };
    fresh.set(digest, chunk);
    return { chunk };
  });
}

export class ValueCache {
  readonly #threads: LRUCache<string, ThreadCache>;

  constructor(private readonly budget: number) {
    this.#threads = new LRUCache({ maxSize: Math.max(1, budget), sizeCalculation: (cache) => cache.size });
  }

  get(threadId: string): ThreadCache {
    return this.#threads.get(threadId) ?? new ThreadCache();
  }

  update(threadId: string, change: (cache: ThreadCache) => void): void {
    const cache = this.get(threadId);
    this.#threads.delete(threadId);
    change(cache);
    cache.trim(this.budget);
    if (cache.values.size) this.#threads.set(threadId, cache);
  }

  forget(threadId: string): void {
    this.#threads.delete(threadId);
  }
}
