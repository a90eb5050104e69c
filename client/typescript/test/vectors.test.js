import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { decode } from "../dist/encoding/decoder.js";
import { encode } from "../dist/encoding/encoder.js";
import { UnknownExtension } from "../dist/encoding/types.js";
import { DataLossError, Message, Opaque, TypedText } from "../dist/index.js";
import { portable } from "../dist/langgraph/values.js";

const bytes = (hex) => new Uint8Array(Buffer.from(hex, "hex"));

const TYPES = {
  $int: BigInt,
  $bytes: bytes,
  $datetime: (text) => (/\+/.test(text) ? new Date(text) : new TypedText("datetime", text)),
  $date: (text) => new TypedText("date", text),
  $uuid: (text) => new TypedText("uuid", text),
  $decimal: (text) => new TypedText("decimal", text),
  $set: (items) => new Set(items),
  $message: ({ tool_calls, tool_call_id, ...rest }) =>
    new Message({ ...rest, toolCalls: tool_calls, toolCallId: tool_call_id }),
  $record: ({ value }) => value,
  $opaque: (opaque) => new Opaque(opaque.language, opaque.format, bytes(opaque.bytes)),
  $extension: (extension) => new UnknownExtension(extension.code, bytes(extension.bytes)),
};

const vectors = JSON.parse(readFileSync(new URL("../../../tests/vectors/values.json", import.meta.url)), (_, value) => {
  const [key] = Object.keys(value ?? {});
  return key?.startsWith("$") ? TYPES[key](value[key]) : value;
});

test.each(vectors.values)("$name is read as its value", ({ hex, value }) => {
  expect(decode(bytes(hex))).toStrictEqual(value);
});

describe.each([
  ["a plain client", {}],
  ["the saver", portable],
])("%s", (_, dialect) => {
  test.each(vectors.values.filter((vector) => !vector.read_only))("writes $name back as it was", ({ hex }) => {
    // In a list, since a primitive alone has nowhere to keep its spelling.
    expect(encode(decode(bytes(`91${hex}`), dialect), dialect).toString("hex")).toBe(`91${hex}`);
  });

  test.each(vectors.malformed)("refuses $name", ({ hex }) => {
    expect(() => decode(bytes(hex), dialect)).toThrow(DataLossError);
  });
});
