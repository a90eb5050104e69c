/**
 * MessagePack's tokens. The libraries for it hide what we need: whether a number was a float, where each item starts,
 * and how deep a value nests through extensions.
 */
import { DataLossError } from "../errors.js";

export function damaged(problem: string): DataLossError {
  return new DataLossError(`A stored value cannot be read: ${problem}.`);
}

export type Kind = "scalar" | "text" | "bytes" | "list" | "map" | "extension";

export class TokenReader {
  position = 0;
  /** Of the last token: its count of items or entries, or the length of its payload. */
  size = 0;
  /** Of the last token: the scalar, or the extension's code. */
  scalar: null | boolean | number | bigint = null;
  /** Whether `TokenWriter` would spell the last scalar in a way that means something else to another language. */
  inexact = false;

  constructor(
    readonly data: Buffer,
    public end = data.length,
  ) {}

  /** Moves past so many bytes, and returns where they start. */
  take(length: number): number {
    if (length > this.end - this.position) throw damaged("it is cut short");
    this.position += length;
    return this.position - length;
  }

  /** Reads a scalar, or the header of anything else. */
  next(): Kind {
    const { data } = this;
    const tag = data[this.take(1)] as number;
    this.inexact = false;
    if (tag < 0x80) return this.#found(tag);
    if (tag < 0x90) return this.#sized("map", tag & 0x0f);
    if (tag < 0xa0) return this.#sized("list", tag & 0x0f);
    if (tag < 0xc0) return this.#sized("text", tag & 0x1f);
    if (tag >= 0xe0) return this.#found(tag - 0x100);
    if (tag === 0xc1) throw damaged("it is not MessagePack");
    if (tag <= 0xc3) return this.#found(tag === 0xc0 ? null : tag === 0xc3);
    if (tag <= 0xc6) return this.#sized("bytes", this.#unsigned(1 << (tag - 0xc4)));
    if (tag <= 0xc9) return this.#extension(this.#unsigned(1 << (tag - 0xc7)));
    if (tag <= 0xcb) {
      const value = tag === 0xca ? data.readFloatBE(this.take(4)) : data.readDoubleBE(this.take(8));
      this.inexact = tag === 0xca || Number.isSafeInteger(value);
      return this.#found(value);
    }
    if (tag <= 0xce) return this.#found(this.#unsigned(1 << (tag - 0xcc)));
    if (tag === 0xcf || tag === 0xd3) {
      const value = tag === 0xcf ? data.readBigUInt64BE(this.take(8)) : data.readBigInt64BE(this.take(8));
      this.inexact = tag === 0xd3;
      return this.#found(Number.isSafeInteger(Number(value)) ? Number(value) : value);
    }
    if (tag <= 0xd2) return this.#found(data.readIntBE(this.take(1 << (tag - 0xd0)), 1 << (tag - 0xd0)));
    if (tag <= 0xd8) return this.#extension(1 << (tag - 0xd4));
    if (tag <= 0xdb) return this.#sized("text", this.#unsigned(1 << (tag - 0xd9)));
    return this.#sized(tag <= 0xdd ? "list" : "map", this.#unsigned(tag % 2 ? 4 : 2));
  }

  /** Moves past one whole value. */
  skip(): void {
    for (let left = 1; left > 0; left--) {
      const kind = this.next();
      if (kind === "list") left += this.size;
      else if (kind === "map") left += 2 * this.size;
      else if (kind !== "scalar") this.take(this.size);
    }
  }

  #unsigned(width: number): number {
    return this.data.readUIntBE(this.take(width), width);
  }

  #found(scalar: TokenReader["scalar"]): Kind {
    this.scalar = scalar;
    return "scalar";
  }

  #sized(kind: Kind, size: number): Kind {
    this.size = size;
    return kind;
  }

  #extension(size: number): Kind {
    this.scalar = this.data.readInt8(this.take(1));
    return this.#sized("extension", size);
  }
}

const LONGEST_EXTENSION_HEADER = 6;

/** Writes each token in its shortest form, as the other clients do, so that equal values are equal bytes. */
export class TokenWriter {
  #data = Buffer.allocUnsafe(256);
  #length = 0;

  finish(): Buffer {
    return this.#data.subarray(0, this.#length);
  }

  raw(bytes: Uint8Array): void {
    const at = this.#reserve(bytes.length);
    this.#data.set(bytes, at);
  }

  constant(value: null | boolean): void {
    this.#token(value === null ? 0xc0 : value ? 0xc3 : 0xc2);
  }

  number(value: number): void {
    if (!Number.isSafeInteger(value) || Object.is(value, -0)) {
      const at = this.#token(0xcb, 8);
      this.#data.writeDoubleBE(value, at);
    } else if (value >= 2 ** 32 || value < -(2 ** 31)) this.wide(BigInt(value));
    else if (value >= -32 && value < 128) this.#token(value & 0xff);
    else if (value > 0) this.#sized(0xcc, value);
    else {
      const step = value >= -128 ? 0 : value >= -32768 ? 1 : 2;
      const at = this.#token(0xd0 + step, 1 << step);
      this.#data.writeIntBE(value, at, 1 << step);
    }
  }

  wide(value: bigint): void {
    const at = this.#token(value < 0n ? 0xd3 : 0xcf, 8);
    this.#data.writeBigUInt64BE(BigInt.asUintN(64, value), at);
  }

  text(value: string): void {
    if (value.length < 32 && this.#ascii(value)) return;
    const size = Buffer.byteLength(value);
    if (size < 32) this.#token(0xa0 + size);
    else this.#sized(0xd9, size);
    const at = this.#reserve(size);
    this.#data.write(value, at, size);
  }

  bytes(value: Uint8Array): void {
    this.#sized(0xc4, value.length);
    this.raw(value);
  }

  list(count: number): void {
    if (count < 16) this.#token(0x90 + count);
    else this.#sized(0xdb, count, 1);
  }

  map(count: number): void {
    if (count < 16) this.#token(0x80 + count);
    else this.#sized(0xdd, count, 1);
  }

  /** The header's length depends on the payload's, so the payload is written first and moved up to it. */
  extension(code: number, writePayload: () => void): void {
    const start = this.#reserve(LONGEST_EXTENSION_HEADER);
    writePayload();
    const from = start + LONGEST_EXTENSION_HEADER;
    const size = this.#length - from;
    this.#length = start;
    const fixed = [1, 2, 4, 8, 16].indexOf(size);
    if (fixed >= 0) this.#token(0xd4 + fixed);
    else this.#sized(0xc7, size);
    this.#token(code & 0xff);
    this.#data.copyWithin(this.#length, from, from + size);
    this.#length += size;
  }

  /** For keys and other short text, where a call into Buffer costs more than the copy. False if it is not ASCII. */
  #ascii(value: string): boolean {
    const at = this.#token(0xa0 + value.length, value.length);
    const data = this.#data;
    let bits = 0;
    for (let index = 0; index < value.length; index++) {
      const code = value.charCodeAt(index);
      data[at + index] = code;
      bits |= code;
    }
    if (bits > 0x7f) this.#length = at - 1;
    return bits <= 0x7f;
  }

  /** Tags for 1, 2 and 4 bytes of size follow one another. */
  #sized(firstTag: number, size: number, leastStep = 0): void {
    const step = Math.max(leastStep, size < 256 ? 0 : size < 65536 ? 1 : 2);
    const at = this.#token(firstTag + step, 1 << step);
    this.#data.writeUIntBE(size, at, 1 << step);
  }

  #token(tag: number, room = 0): number {
    const at = this.#reserve(1 + room);
    this.#data[at] = tag;
    return at + 1;
  }

  #reserve(size: number): number {
    const at = this.#length;
    if (at + size > this.#data.length) {
      const larger = Buffer.allocUnsafe(Math.max(2 * this.#data.length, at + size + 256));
      this.#data.copy(larger, 0, 0, at);
      this.#data = larger;
    }
    this.#length += size;
    return at;
  }
}
