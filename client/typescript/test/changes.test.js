/** A step stores what it changed, whatever kind of value that is part of. */
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { AIMessage } from "@langchain/core/messages";
import { Annotation } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { cut } from "../dist/encoding/chunks.js";
import { encode } from "../dist/encoding/encoder.js";
import { Message } from "../dist/index.js";
import { locate, ThreadCache } from "../dist/session/value-cache.js";
import { idOf, newClient, newSaver, newThread } from "./fixtures.js";
import { appending, chain } from "./graphs.js";

const STEPS = 10;
const { cases } = JSON.parse(readFileSync(new URL("../../../tests/vectors/cuts.json", import.meta.url)));

const text = (seed, size) =>
  createHash("shake256", { outputLength: size / 2 })
    .update(`${seed}`)
    .digest("hex");
const reply = (id, content) => new AIMessage({ id, content });
const sizes = (chunks) => chunks.map((chunk) => chunk.length);

const CHANGES = [
  ["text that grows past a longer header", text("start", 65_000), (value, more) => value + more],
  ["text that slides", text("start", 300_000), (value, more) => value.slice(100) + more],
  [
    "text that is edited in place",
    text("start", 300_000),
    (value, more) => value.slice(0, 200_000) + more + value.slice(200_100),
  ],
  ["text in a map", { doc: [text("start", 100_000)] }, ({ doc }, more) => ({ doc: [doc[0] + more] })],
  [
    "a message that grows",
    [reply("1", "hi"), reply("2", text("start", 60_000))],
    ([first, last], more) => [first, reply("2", last.content + more)],
  ],
  [
    "a list that grows after a large message",
    [reply("1", text("start", 60_000))],
    (value, more) => [...value, reply(more, more)],
  ],
  [
    "a window of small items",
    text("start", 400_000).match(/.{20}/g),
    (value, more) => [...value.slice(1), more.slice(0, 20)],
  ],
];

describe.each([
  ["one saver", false],
  ["a new saver for each step", true],
])("with %s", (_, isCold) => {
  const state = Annotation.Root({ value: Annotation(), log: appending() });
  const newGraph = () => chain({ node: null }, { checkpointer: newSaver() }, { state }).graph;

  test.each(CHANGES)("a step on %s takes little space", async (_, first, change) => {
    const [client, config, graph] = [newClient(), newThread(), newGraph()];
    const stored = async () => (await client.getThread(idOf(config))).sizeBytes;
    let value = first;
    await graph.updateState(config, { value }, "node");
    const before = await stored();
    for (let step = 0; step < STEPS; step++) {
      value = change(value, text(step, 100));
      await (isCold ? newGraph() : graph).updateState(config, { value }, "node");
    }

    expect(((await stored()) - before) / STEPS).toBeLessThan(10_000);
    expect((await newGraph().getState(config)).values.value).toEqual(value);
  });
});

test.each(cases)("$name is cut as in the other languages", ({ as, items, length, chunks }) => {
  const item = (_, index) => createHash("sha256").update(`${index}`).digest("hex").slice(0, length);
  const list = Array.from({ length: items }, item);
  const value = { list, text: list.join(""), zeros: new Uint8Array(items) }[as];

  expect(sizes(cut(encode(value)))).toEqual(chunks);
});

test("a nested container is cut only if it is large or holds a message, and then its key is apart", () => {
  const [line, message] = ["x".repeat(200), new Message({ role: "user", content: "hi" })];
  const [lineSize, messageSize] = [encode(line).length, encode(message).length];
  const cutWith = (inner) => sizes(cut(encode({ a: 1, b: inner, c: 2 })));

  expect(cutWith([line, line])).toEqual([1, 3, 2 + 1 + 2 * lineSize, 3]);
  expect(cutWith(Array(21).fill(line))).toEqual([1, 3 + 2, 3, ...Array(21).fill(lineSize), 3]);
  expect(cutWith([7, message])).toEqual([1, 3 + 2, 1, 1, messageSize, 3]);
  expect(cutWith(new Set([message]))).toEqual([1, 3 + 2, 3, 1, messageSize, 3]);
});

test("a large item is cut the same way whatever the cache holds", () => {
  const held = text("held", 60_000);
  const cache = new ThreadCache();
  const located = (data) => locate(data, [cache]).map((piece) => piece.chunk);
  cache.add(Buffer.of(1), located(encode([held, "next"])));

  for (const item of [held, `${held.slice(0, -1)}!`, held.slice(0, 200) + text("other", 59_800)]) {
    const data = encode([item, "next"]);
    expect(located(data).map((chunk) => chunk.bytes.toString("hex"))).toEqual(
      cut(data).map((chunk) => chunk.toString("hex")),
    );
  }
});
