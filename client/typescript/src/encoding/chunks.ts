/** Cuts an encoded value at the borders that docs/encoding.md gives, so that unchanged items are equal chunks. */
import { TokenReader } from "./msgpack.js";
import { Extension, MAX_DEPTH } from "./types.js";

/** A smaller value is sent whole, and a smaller item is joined with its neighbours. */
export const SMALL = 128;
const SMALL_CONTAINER = 256;
const JOINED = 512;
const LARGEST = 64 * 1024;

const HOLDS_CONTAINER: unknown[] = [Extension.set, Extension.record, Extension.opaque];

/** The chunks are views of `data`, which must be one valid value. */
export function cut(data: Buffer): Buffer[] {
  const reader = new TokenReader(data);
  const chunks: Buffer[] = [];
  let open = 0;

  const close = (end: number) => {
    for (; open < end; open = Math.min(open + LARGEST, end)) {
      chunks.push(data.subarray(open, Math.min(open + LARGEST, end)));
    }
  };

  /** `start` is before the reader's position if a key goes with the value there. */
  const item = (start: number, depth: number) => {
    const from = reader.position;
    reader.skip();
    const end = reader.position;
    reader.position = from;
    let kind = reader.next();
    const code = kind === "extension" ? reader.scalar : undefined;
    if (HOLDS_CONTAINER.includes(code)) kind = reader.next();
    if ((kind === "list" || kind === "map") && end - from >= SMALL_CONTAINER && depth < MAX_DEPTH) {
      close(start);
      close(reader.position);
      for (let left = reader.size; left > 0; left--) {
        const next = reader.position;
        if (kind === "map") reader.skip();
        item(next, depth + 1);
      }
      close(end);
    } else if (code === Extension.message || end - start >= SMALL) {
      close(start);
      close(end);
    } else if (end - open >= JOINED) close(end);
    reader.position = end;
  };

  item(0, 0);
  close(data.length);
  return chunks;
}
