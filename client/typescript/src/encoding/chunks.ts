/** Cuts an encoded value at the borders that docs/encoding.md gives, so that what is unchanged is in equal chunks. */
import { TokenReader } from "./msgpack.js";
import { Extension, MAX_DEPTH } from "./types.js";

/** A smaller value is sent whole, and a smaller item is joined with its neighbours. */
export const SMALL = 128;
const SMALL_CONTAINER = 256;
const SMALL_NESTED = 4 << 10;
const LARGE = 16 << 10;
/** Most such items are files, written once, for which small chunks would only cost time. */
const HUGE = 8 << 20;
/** The start of a large item holds its length, which changes whenever it grows. */
const HEAD = 128;
/** The halves of 0x13C6EF372FE9. Either one times a byte fits in 31 bits. */
const FACTOR_HIGH = 0x13c6ef;
const FACTOR_LOW = 0x372fe9;

const holdsContainer = (code: unknown) => code === Extension.set || code === Extension.record;

/** Gives the chunks that `rest` was cut into when it last followed `head`, if they are known. */
type Recall = (head: Buffer, rest: Buffer) => Buffer[] | undefined;

/** `data` must be one valid value. The chunks are views of it, unless `recall` gave them. */
export function cut(data: Buffer, recall?: Recall): Buffer[] {
  const reader = new TokenReader(data);
  const chunks: Buffer[] = [];
  let open = 0;

  const closeRun = (end: number) => {
    if (end <= open) return;
    for (const chunk of cutByContent(data.subarray(open, end), 256)) chunks.push(chunk);
    open = end;
  };

  const close = (end: number) => {
    if (end <= open) return;
    if (end - open <= LARGE) chunks.push(data.subarray(open, end));
    else {
      const [head, rest] = [data.subarray(open, open + HEAD), data.subarray(open + HEAD, end)];
      chunks.push(head);
      for (const chunk of recall?.(head, rest) ?? cutByContent(rest, end - open > HUGE ? 8192 : 1024)) {
        chunks.push(chunk);
      }
    }
    open = end;
  };

  const holdsMessage = (from: number, end: number) => {
    for (reader.position = from; reader.position < end; ) {
      const kind = reader.next();
      if (kind === "extension" && reader.scalar === Extension.message) return true;
      const isPayloadSkipped =
        kind === "extension" ? !holdsContainer(reader.scalar) : kind === "text" || kind === "bytes";
      if (isPayloadSkipped) reader.take(reader.size);
    }
    return false;
  };

  /** Cuts the value at the reader's position, which ends at `end`, apart from its neighbours. */
  const alone = (end: number, depth: number) => {
    let kind = reader.next();
    if (kind === "extension" && holdsContainer(reader.scalar)) {
      close(reader.position);
      kind = reader.next();
    }
    if ((kind === "list" || kind === "map") && depth < MAX_DEPTH) {
      close(reader.position);
      for (let left = reader.size; left > 0; left--) {
        const start = reader.position;
        if (kind === "map") reader.skip();
        item(start, depth + 1);
      }
      closeRun(end);
    } else close(end);
  };

  /** `start` is before the reader's position if the value there has a key. */
  const item = (start: number, depth: number) => {
    const from = reader.position;
    reader.skip();
    const end = reader.position;
    if (end - from >= (depth ? SMALL_NESTED : SMALL_CONTAINER) || holdsMessage(from, end)) {
      closeRun(from);
      reader.position = from;
      alone(end, depth);
    } else if (end - from >= SMALL) {
      closeRun(start);
      close(end);
    }
    reader.position = end;
  };

  item(0, 0);
  close(data.length);
  return chunks;
}

/** A change moves only the cuts beside it, since each byte of the product is a hash of the few bytes up to its place. */
function cutByContent(data: Buffer, least: number): Buffer[] {
  const { length } = data;
  if (length <= least) return [data];
  const chunks: Buffer[] = [];
  const highestMark = 32768 / least;
  let low = 0;
  let high = 0;
  let hash = 0;
  for (let at = 0; at < length; ) {
    const start = at;
    const limit = Math.min(start + 8 * least, length);
    while (at < limit) {
      const byte = data[at++] as number;
      const before = hash;
      low = (low + Math.imul(byte, FACTOR_LOW)) | 0;
      high = (high + Math.imul(byte, FACTOR_HIGH)) | 0;
      hash = low & 0xff;
      low = (low >> 8) + ((high & 0xff) << 16);
      high >>= 8;
      if (before === 0 && hash !== 0 && hash <= highestMark && at - start >= least) break;
    }
    chunks.push(data.subarray(start, at));
  }
  return chunks;
}
