import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { runInNewContext } from "node:vm";
import { Document } from "@langchain/core/documents";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Command, interrupt } from "@langchain/langgraph";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decode } from "../dist/encoding/decoder.js";
import { encode } from "../dist/encoding/encoder.js";
import { InvalidArgumentError } from "../dist/index.js";
import { newClient, newSaver, newThread, sized, watchWarnings } from "./fixtures.js";
import { chain } from "./graphs.js";

/** Node's own rendering is the judge of "the same". It shows each class, the order of a Map or a Set, and -0. */
const shown = (value) => inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null });

const text = fc.oneof(
  fc.string({ unit: "grapheme" }),
  fc.string({ unit: fc.constantFrom("\ud83d", "\ude42", "\ufffd", "\0", "a"), maxLength: 3 }),
  fc.constantFrom("__proto__", "constructor", "toJSON", "lc", "0", "7", "10", "-1"),
);
const typedArray = fc.oneof(
  ...[fc.int8Array, fc.uint8Array, fc.uint8ClampedArray, fc.int16Array, fc.uint16Array, fc.int32Array].map((of) =>
    of(),
  ),
  ...[fc.uint32Array, fc.float32Array, fc.float64Array, fc.bigInt64Array, fc.bigUint64Array].map((of) => of()),
  fc.float64Array().map((array) => array.subarray(1)),
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.uint8Array().map((bytes) => bytes.buffer),
  fc.uint8Array().map((bytes) => new DataView(bytes.buffer)),
);
const scalar = fc.oneof(
  fc.constantFrom(null, undefined, true, false, -0, Number.NaN, 2 ** 53, 2 ** 63, 2n ** 53n, 2n ** 64n, -(2n ** 63n)),
  fc
    .constantFrom(
      () => /a\/+/gsu,
      () => new URL("https://example.com/?q=1"),
      () => Object(1n),
    )
    .map((make) => make()),
  fc.maxSafeInteger(),
  fc.double(),
  fc.bigInt(),
  fc.bigInt(-300n, 300n),
  fc.date(),
  text,
  typedArray,
);
const { value: anything } = fc.letrec((tie) => {
  const some = (item) => fc.array(item, { maxLength: 4 });
  const containers = [
    some(tie("value")),
    some(tie("value")).map((members) => new Set(members)),
    some(fc.tuple(tie("value"), tie("value"))).map((entries) => new Map(entries)),
    some(fc.tuple(text, tie("value"))).map((entries) => new Map(entries)),
    some(fc.tuple(text, tie("value"))).map(Object.fromEntries),
  ];
  return { value: fc.oneof({ maxDepth: 4, depthSize: "large" }, scalar, scalar, ...containers) };
});

async function throughGraph(ticket) {
  const config = newThread();
  await chain({ a: null }, { checkpointer: newSaver() }).graph.invoke({ ticket }, config);
  return (await chain({ a: null }, { checkpointer: newSaver() }).graph.getState(config)).values.ticket;
}

test("any built-in value, nested or as a key, is read as it was, and is then written as it was", () => {
  const warnings = watchWarnings();
  const property = fc.property(anything, (value) => {
    const data = encode([value]);
    expect(shown(decode(data))).toBe(shown([value]));
    expect(encode(decode(data))).toEqual(data);
  });
  fc.assert(property, { seed: 4, numRuns: sized(2_000, 100_000) });
  expect(warnings).toEqual([]);
});

test("such values come back from a state, a write, a question and a plain client, with nothing cached", async () => {
  const property = fc.asyncProperty(fc.array(anything, { minLength: 20, maxLength: 20 }), async (values) => {
    const [config, id] = [newThread(), randomUUID()];
    // LangGraph gives a question to JSON.stringify, which refuses a bigint unless it is in a Set.
    const ask = () => ({ messages: [interrupt(new Set([values]))] });
    const build = () => chain({ ask }, { checkpointer: newSaver() }).graph;
    await build().invoke({ ticket: values }, config);
    const paused = await build().getState(config);
    await build().invoke(new Command({ resume: { values } }), config);
    await newClient().put(id, { values });
    const read = [
      paused.values.ticket,
      ...paused.tasks[0].interrupts[0].value,
      (await build().getState(config)).values.messages[0].values,
      (await newClient().get(id)).values.values,
    ];
    for (const one of read) expect(shown(one)).toBe(shown(values));
  });
  await fc.assert(property, { seed: 5, numRuns: sized(10, 200) });
});

test("values inside LangChain's own classes keep their types", async () => {
  const data = { at: new Date(0), vector: new Float32Array([0.5]), seen: new Set([1n]) };
  const values = [
    new Document({ pageContent: "text", metadata: data, id: "d1" }),
    new ToolMessage({ content: "x", tool_call_id: "1", artifact: data }),
    new AIMessage({ content: "cut \ud83d", tool_calls: [{ id: "1", name: "f", args: data, type: "tool_call" }] }),
    new HumanMessage({ content: "hi", id: 7 }),
  ];
  const fields = (value) => [value.constructor, { ...value, lc_kwargs: null }];
  expect((await throughGraph(values)).map(fields)).toEqual(values.map(fields));
});

test("values from another realm, as Jest makes them, keep their types", async () => {
  const source = "[{ a: new Map([[1, new Set([2])]]) }, new Date(0), new Int16Array([3]), new Uint8Array(1), /a/g]";
  const warnings = watchWarnings();
  expect(shown(await throughGraph(runInNewContext(source)))).toBe(shown(runInNewContext(source)));
  expect(warnings).toEqual([]);
});

class Money {
  cents = 5;
}
class Registry extends Map {}
class Path extends Array {}
class Thought extends AIMessage {}
class Declined extends Error {}
class Stamp {
  toJSON = () => "stamped";
}

test.each([
  ["Money", new Money(), { cents: 5 }],
  ["Registry", new Registry([[1, 2]]), new Map([[1, 2]])],
  ["Path", Path.of("a"), ["a"]],
  ["Thought", new Thought("hm"), expect.objectContaining({ content: "hm", type: "ai" })],
  ["Declined", new Declined("no"), new Error("no")],
  ["Stamp", new Stamp(), "stamped"],
  ["function", () => {}, undefined],
])("a %s reads as plain data, with one warning that names its place and class", async (name, value, plain) => {
  const warnings = watchWarnings();
  expect((await throughGraph({ orders: [{ total: value }] })).orders[0].total).toEqual(plain);
  expect(warnings).toEqual([expect.stringMatching(new RegExp(`"ticket.orders\\[0\\].total" is .*${name}`))]);
});

test("a promise that was not awaited is not stored in silence", async () => {
  await expect(throughGraph({ answer: Promise.resolve(1) })).rejects.toThrow(InvalidArgumentError);
});
