import * as messages from "@langchain/core/messages";
import { PromptTemplate } from "@langchain/core/prompts";
import { Overwrite, Send } from "@langchain/langgraph";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { cut } from "../dist/encoding/chunks.js";
import { decode } from "../dist/encoding/decoder.js";
import { encode } from "../dist/encoding/encoder.js";
import { TypedObject } from "../dist/encoding/types.js";
import { DataLossError, InvalidArgumentError, LimitExceededError, Message, Opaque, TypedText } from "../dist/index.js";
import { portable, Values } from "../dist/langgraph/values.js";

const anything = fc.anything({
  withBigInt: true,
  withMap: true,
  withSet: true,
  stringUnit: "grapheme",
  values: [
    fc.constantFrom(null, undefined, true, false, /a/gi, new TypedText("decimal", "12.50")),
    fc.maxSafeInteger(),
    fc.integer({ min: -70_000, max: 70_000 }),
    fc.double(),
    fc.bigInt(),
    fc.date({ noInvalidDate: true }),
    fc.uint8Array({ maxLength: 300, size: "max" }),
    fc.string({ unit: "grapheme" }),
    fc.string({ unit: fc.constantFrom("\ud83d", "\ude42", "\ufffd", "\0", "a") }),
    fc.string().map((content) => new Message({ role: "user", content })),
    fc.uuid().map((text) => new TypedText("uuid", text)),
  ],
});

test("any value comes back, and its chunks join to its bytes", () => {
  const property = fc.property(anything, (value) => {
    const data = encode(value);
    expect(decode(data)).toEqual(value);
    expect(Buffer.concat(cut(data)).equals(data)).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("damaged bytes give a value or a DataLossError, and nothing else", () => {
  const samples = [
    new messages.AIMessage({ content: [{ type: "text", text: "hi" }], tool_calls: [{ id: "1", name: "f", args: {} }] }),
    new messages.ToolMessage({ content: "x", tool_call_id: "1", artifact: [1] }),
    new Send("node", { a: 1 }, { timeout: 5 }),
    new TypedObject("py", "shop:Order", { total: new Opaque("py", "pickle", new Uint8Array(3)) }),
  ];
  const valid = fc.oneof(anything, fc.constantFrom(...samples)).map((value) => encode(value, portable));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.array(fc.nat(255), { maxLength: 2 })), {
    minLength: 1,
    maxLength: 3,
  });
  const mutated = fc.tuple(valid, edits).map(([data, changes]) => {
    const bytes = [...data];
    for (const [at, drop, add] of changes) bytes.splice(at % (bytes.length + 1), drop, ...add);
    return Buffer.from(bytes);
  });
  const outcomes = { read: 0, refused: 0 };
  const property = fc.property(fc.oneof(mutated, mutated, fc.uint8Array()), fc.boolean(), (data, asGraph) => {
    try {
      decode(data, asGraph ? portable : {});
    } catch (error) {
      outcomes.refused++;
      return error instanceof DataLossError;
    }
    outcomes.read++;
    return Buffer.concat(cut(Buffer.from(data))).equals(data);
  });
  fc.assert(property, { seed: 2, numRuns: 10_000 });
  expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(500);
});

test("a claim of four billion items, and endless nesting, are refused", () => {
  const json = Buffer.from("[".repeat(30_000) + "]".repeat(30_000));
  const hostile = [
    "ddffffffff",
    "dfffffffff",
    "dbffffffff",
    "c9ffffffff07",
    `${"91".repeat(1e5)}c0`,
    `c8ea6009${json.toString("hex")}`,
  ];
  for (const hex of hostile) expect(() => decode(Buffer.from(hex, "hex"))).toThrow(DataLossError);
});

test("what is written can be read: 200 levels, through extensions, and no more", () => {
  const nest = (depth) => (depth ? (depth % 2 ? [nest(depth - 1)] : new Set([nest(depth - 1)])) : 1);
  expect(encode(decode(encode(nest(200))))).toEqual(encode(nest(200)));
  expect(() => encode(nest(201))).toThrow(LimitExceededError);
});

test("a key named __proto__ is data", () => {
  const read = decode(encode(JSON.parse('{"__proto__": {"admin": true}}')));
  expect([read.admin, Object.keys(read)]).toEqual([undefined, ["__proto__"]]);
});

test("a value that holds itself is refused, and a graph's is cut as LangGraph cuts it", () => {
  const loop = { name: "a" };
  loop.self = loop;
  expect(() => encode(loop)).toThrow(InvalidArgumentError);
  expect(decode(encode(loop, portable))).toEqual({ name: "a", self: "[Circular]" });
});

describe("in a graph's state", () => {
  const values = new Values(undefined, 0);
  const again = async (value) => values.decode("t", {}, "value", await values.encode("t", { value }, "value"));
  const call = { id: "1", name: "f", args: { a: [1] }, type: "tool_call" };
  const usage = { input_tokens: 1, output_tokens: 2, total_tokens: 3 };

  test.each([
    new messages.SystemMessage("be brief"),
    new messages.HumanMessage({ content: [{ type: "text", text: "hi" }], id: "m1", name: "ann" }),
    new messages.AIMessage({ content: "", tool_calls: [call], usage_metadata: usage, additional_kwargs: { a: 1 } }),
    new messages.AIMessage({ contentBlocks: [{ type: "text", text: "hi" }], tool_calls: [call] }),
    new messages.AIMessageChunk({ content: "", tool_call_chunks: [{ id: "1", name: "f", args: "{}", index: 0 }] }),
    new messages.ToolMessage({ content: "x", tool_call_id: "1", status: "error", artifact: null, metadata: { a: 1 } }),
    new messages.HumanMessage({ content: "hi", additional_kwargs: { checkpointd: { type: ["js", "ChatMessage"] } } }),
    new messages.ChatMessage("hi", "critic"),
    new messages.ChatMessage("hi", "user"),
    new messages.FunctionMessage({ content: "x", name: "f" }),
    new messages.RemoveMessage({ id: "m1" }),
    new Send("node", { a: 1 }, { timeout: 1500 }),
    new Overwrite([1]),
    new DeltaSnapshot([new Date(0)]),
    new Error("failed"),
  ])("%o keeps its class and fields", async (value) => {
    const read = await again(value);
    expect(read.constructor).toBe(value.constructor);
    expect({ ...read, lc_kwargs: null }).toEqual({ ...value, lc_kwargs: null });
  });

  test("LangChain's other classes load through its own allow-list, and only if JavaScript wrote them", async () => {
    const prompt = PromptTemplate.fromTemplate("hi {name}");
    expect(await (await again({ prompt })).prompt.format({ name: "ann" })).toBe("hi ann");
    for (const disguised of [prompt.toJSON(), new TypedObject("py", "Serializable", prompt.toJSON())]) {
      expect(Object.getPrototypeOf(await again(disguised))).toBe(Object.prototype);
    }
  });
});
