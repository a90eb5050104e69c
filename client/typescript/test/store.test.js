import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, InMemoryStore, START, StateGraph } from "@langchain/langgraph";
import { expect, inject, test, vi } from "vitest";
import { ConflictError, InvalidArgumentError, LimitExceededError } from "../dist/index.js";
import { RemoteStore } from "../dist/langgraph/index.js";
import { Connection } from "../dist/transport/connection.js";
import { newRelay, newSaver, newServer, newStore, newThread } from "./fixtures.js";

const vectors = JSON.parse(readFileSync(new URL("../../../tests/vectors/texts.json", import.meta.url)));
const keysOf = (items) => items.map(({ key }) => key);

/** It keeps the texts of each call. Three texts make it misbehave. */
function newIndex(fields) {
  const calls = [];
  function vectorOf(text) {
    if (text === "too long") throw new RangeError("The model refuses this text.");
    return { NaN: [NaN, 1, 1], short: [1] }[text] ?? [+text.includes("tea"), +text.includes("seat"), 0.1];
  }
  const embedDocuments = async (texts) => calls.push(texts) && texts.map(vectorOf);
  return {
    calls,
    index: { dims: 3, fields, embeddings: { embedDocuments, embedQuery: async (text) => vectorOf(text) } },
  };
}

function graphOf(node, options) {
  const builder = new StateGraph(Annotation.Root({ found: Annotation() }));
  return builder.addNode("node", node).addEdge(START, "node").compile(options);
}

const inNode = async (store, work) =>
  (await graphOf(async (_, config) => ({ found: await work(config) }), { store }).invoke({})).found;

test("a write can be conditional, and an update keeps the time of creation", async () => {
  const [store, root] = [newStore(), [randomUUID()]];
  expect(await store.get(root, "k")).toBeNull();
  await store.put(root, "k", { n: 1, absent: undefined }, undefined, { expectedRevision: 0 });
  const first = await store.get(root, "k");
  expect(first.value).toStrictEqual({ n: 1 });
  expect(Math.abs(first.createdAt - Date.now())).toBeLessThan(600_000);
  await store.put(root, "k", { n: 2 }, undefined, { expectedRevision: first.revision });
  const [second] = await store.search(root);
  expect(second).toMatchObject({ namespace: root, key: "k", value: { n: 2 }, createdAt: first.createdAt });
  for (const expectedRevision of [0, first.revision]) {
    const refusal = { name: "ConflictError", revision: second.revision };
    await expect(store.put(root, "k", {}, undefined, { expectedRevision })).rejects.toMatchObject(refusal);
    await expect(store.delete(root, "k", { expectedRevision })).rejects.toMatchObject(refusal);
  }
  await store.delete(root, "k", { expectedRevision: second.revision });
  expect(await store.get(root, "k")).toBeNull();
});

test("a conditional write whose answer is lost is applied once, and does not conflict with itself", async () => {
  const [relay, direct, root] = [await newRelay(), newStore(), [randomUUID()]];
  const store = newStore({}, relay.address);
  await store.get(root, "k");
  relay.loseAnswers();
  const written = store.put(root, "k", {}, undefined, { expectedRevision: 0 });
  const stored = await vi.waitUntil(() => direct.get(root, "k"), 30_000);
  relay.cut();
  await written;
  expect(await store.get(root, "k")).toEqual(stored);
});

test("items are found by prefix, by filter and by meaning, and namespaces are listed and erased", async () => {
  const [store, id] = [newStore({ index: newIndex(["text"]).index }), randomUUID()];
  await store.put([id, "u7"], "drink", { text: "green tea", sure: 0.9 });
  await store.put([id, "u7", "trips"], "seat", { text: "a window seat", sure: 0.6 });
  await store.put([id, "u8"], "unindexed", { text: "tea" }, false);
  await store.put([id, "u8"], "own", { text: "seat", note: "tea" }, ["note"]);
  expect(keysOf(await store.search([id], { offset: 1, limit: 2 }))).toEqual(["unindexed", "seat"]);
  expect(keysOf(await store.search([id], { filter: { sure: { $lt: 0.8 } } }))).toEqual(["seat"]);
  const nearest = await store.search([id], { query: "tea?" });
  expect(keysOf(nearest)).toEqual(["own", "drink", "seat"]);
  expect(nearest[0].score).toBeCloseTo(1);
  expect(await store.listNamespaces({ prefix: [id], maxDepth: 2, offset: 1 })).toEqual([[id, "u8"]]);
  expect(await store.listNamespaces({ prefix: [id, "*"], suffix: ["trips"] })).toEqual([[id, "u7", "trips"]]);
  expect(await store.deleteNamespace([id, "u7"])).toBe(2);
  expect(await store.listNamespaces({ prefix: [id] })).toEqual([[id, "u8"]]);
});

test("a batch sees its own writes, comes whole however large, and sends nothing if a part is malformed", async () => {
  const [store, namespace] = [newStore(), [randomUUID()]];
  const values = Array.from({ length: 1100 }, (_, n) => ({ n, text: "x".repeat(n % 100 || n > 300 ? 1 : 1_500_000) }));
  const puts = values.map((value) => ({ namespace, key: `${value.n}`, value }));
  await expect(store.batch([...puts, { namespace, key: "", value: {} }])).rejects.toThrow(InvalidArgumentError);
  expect(await store.search(namespace)).toEqual([]);
  const gets = puts.map(({ key }) => ({ namespace, key }));
  const results = await store.batch([gets[0], ...puts, ...gets, { namespacePrefix: namespace, limit: 5000 }]);
  expect(results[0]).toBeNull();
  expect(results.pop().map(({ value }) => value)).toEqual(values.toReversed());
  expect(results.slice(1101).map(({ value }) => value)).toEqual(values);
});

test.each([
  ["500 items", 499, 1, {}],
  ["3 MB", 2, 1_200_000, {}],
  ["a condition", 1, 1, { expectedRevision: 0 }],
])("a batch is not cut through neighbouring writes to one namespace at %s", async (_, length, size, options) => {
  const [store, id, value] = [newStore(), randomUUID(), { text: "x".repeat(size) }];
  const before = Array.from({ length }, (_, n) => ({ namespace: [id, "log"], key: `${n}`, value }));
  const namespace = [id, "account"];
  const endingWith = (key) =>
    store.batch([...before, { namespace, key: "k", value: {}, ...options }, { namespace, key, value }]);
  await expect(endingWith("k".repeat(2000))).rejects.toThrow(LimitExceededError);
  expect(await store.search(namespace)).toEqual([]);
  await endingWith("l");
  expect(await store.search([id], { limit: 1000 })).toHaveLength(length + 2);
});

test("a time to live is in minutes, and a read restarts it unless it is told not to", async () => {
  const [store, namespace] = [newStore({ ttl: { defaultTtl: 0.5 } }), [randomUUID()]];
  const connection = new Connection(inject("address"), {});
  const stored = async (key) => (await connection.call("getItems", { keys: [{ namespace, key }] })).items[0];
  await inNode(store, (config) => config.store.put(namespace, "default", {}));
  await store.put(namespace, "lasting", {}, undefined, { ttl: null });
  await store.put(namespace, "brief", {}, undefined, { ttl: 0.001 });
  const first = await stored("default");
  expect([first.ttl.seconds, (await stored("lasting")).ttl]).toEqual([30n, undefined]);
  await sleep(350); // A refresh that gains less than a hundredth is left out.
  expect(keysOf(await store.search(namespace, { refreshTtl: false }))).toEqual(["lasting", "default"]);
  await newStore({ ttl: { refreshOnRead: false } }).get(namespace, "default");
  expect(await stored("default")).toEqual(first);
  await store.get(namespace, "default");
  expect((await stored("default")).expireTime).not.toEqual(first.expireTime);
  await connection.close();
});

test.each([
  ["the store", (store, work) => work({ store })],
  ["a node's wrapper", inNode],
])("through %s, bad input and conflicts get a clear error and harm no other call", async (_, run) => {
  const [store, root, cycle] = [newStore({ index: newIndex(["text"]).index }), [randomUUID()], {}];
  cycle.self = cycle;
  const deep = Array.from({ length: 250 }).reduce((inner) => ({ inner }), {});
  await store.put(root, "taken", {});
  const bad = [
    [Error, /empty/, ({ store }) => store.put([...root, ""], "k", {})],
    [InvalidArgumentError, /namespace is empty/, ({ store }) => store.get([], "k")],
    [InvalidArgumentError, /key must be/, ({ store }) => store.get(root, 7)],
    [LimitExceededError, /key/, ({ store }) => store.get(root, "k".repeat(2000))],
    [
      InvalidArgumentError,
      /not JSON: "when" is of the type Date/,
      ({ store }) => store.put(root, "k", { when: new Date() }),
    ],
    [InvalidArgumentError, /not JSON: "n" is NaN/, ({ store }) => store.put(root, "k", { n: NaN })],
    [InvalidArgumentError, /not JSON: "0" is undefined/, ({ store }) => store.put(root, "k", { list: [undefined] })],
    [InvalidArgumentError, /not JSON.*circular/, ({ store }) => store.put(root, "k", cycle)],
    [InvalidArgumentError, /surrogate/, ({ store }) => store.put(root, "k", { text: "\ud800" })],
    [InvalidArgumentError, /plain object/, ({ store }) => store.put(root, "taken", undefined)],
    [LimitExceededError, /item's value.*2,097,152/, ({ store }) => store.put(root, "k", { big: "x".repeat(2.5e6) })],
    [LimitExceededError, /nesting/, ({ store }) => store.put(root, "k", deep)],
    [InvalidArgumentError, /NaN/, ({ store }) => store.put(root, "k", { text: "NaN" })],
    [InvalidArgumentError, /NaN/, ({ store }) => store.search(root, { query: "NaN" })],
    [InvalidArgumentError, /1 dimensions.*dims: 3/, ({ store }) => store.put(root, "k", { text: "short" })],
    [RangeError, /model refuses/, ({ store }) => store.put(root, "k", { text: "too long" })],
    [
      InvalidArgumentError,
      /unknown operator '\$like'/,
      ({ store }) => store.search(root, { filter: { n: { $like: 1 } } }),
    ],
    [InvalidArgumentError, /"user" is undefined/, ({ store }) => store.search(root, { filter: { user: undefined } })],
    [InvalidArgumentError, /minutes/, (config) => RemoteStore.of(config).put(root, "k", {}, false, { ttl: "1h" })],
    [
      InvalidArgumentError,
      /index must be a list/,
      (config) => RemoteStore.of(config).put(root, "k", {}, { expectedRevision: 0 }),
    ],
    [InvalidArgumentError, /every memory/, (config) => RemoteStore.of(config).deleteNamespace([])],
    [ConflictError, /taken/, (config) => RemoteStore.of(config).delete(root, "taken", { expectedRevision: 0 })],
  ];
  const outcomes = await run(store, (config) =>
    Promise.all(
      bad.map(([, , call], n) =>
        Promise.allSettled([
          config.store.get(root, "taken"),
          call(config),
          config.store.put(root, `good ${n}`, { text: "tea" }),
        ]),
      ),
    ),
  );
  for (const [n, [read, { reason }, written]] of outcomes.entries()) {
    expect(reason, String(bad[n][2])).toBeInstanceOf(bad[n][0]);
    expect(reason.message).toMatch(bad[n][1]);
    expect([read.value?.key, written.status]).toEqual(["taken", "fulfilled"]);
  }
  expect(await store.search(root, { limit: 100 })).toHaveLength(bad.length + 1);
  expect(await store.search(root, { limit: 100, query: "tea" })).toHaveLength(bad.length);
});

test("the calls that a node makes at once keep their order, and share one call of the model", async () => {
  const [{ calls, index }, root] = [newIndex(["text"]), [randomUUID()]];
  const [, , item] = await inNode(newStore({ index }), ({ store }) =>
    Promise.all([store.put(root, "k", { text: "one" }), store.put(root, "k", { text: "two" }), store.get(root, "k")]),
  );
  expect([item.value, calls]).toEqual([{ text: "two" }, [["one", "two"]]]);
});

test("a subgraph finds the store too, and a state can hold an item", async () => {
  const [store, root, config] = [newStore(), [randomUUID()], newThread()];
  await store.put(root, "k", { n: 1 });
  const inner = graphOf(async (_, config) => ({ found: await RemoteStore.of(config).get(root, "k") }));
  const graph = graphOf(inner, { store, checkpointer: newSaver() });
  await graph.invoke({}, config);
  expect((await graph.getState(config)).values.found).toEqual(await store.get(root, "k"));
  await expect(inNode(new InMemoryStore(), RemoteStore.of)).rejects.toThrow(/no RemoteStore/);
  await expect(store.search(root, { query: "tea" })).rejects.toThrow(/needs an index/);
});

test("racing runs lose no increment through a kill of the server", async () => {
  const server = await newServer();
  const store = newStore({ timeout: "2m" }, server.address);
  let done = 0;
  async function increment(config) {
    const item = await config.store.get(["counters"], "n");
    const options = { expectedRevision: item?.revision ?? 0 };
    await RemoteStore.of(config).put(["counters"], "n", { n: (item?.value.n ?? 0) + 1 }, undefined, options);
    if (++done === 10) await server.kill().then(() => server.start());
  }
  const retried = () =>
    inNode(store, increment).catch((error) => (error instanceof ConflictError ? retried() : Promise.reject(error)));
  await Promise.all(
    Array.from({ length: 4 }, async () => {
      for (let round = 0; round < 5; round++) await retried();
    }),
  );
  expect((await store.get(["counters"], "n")).value).toEqual({ n: 20 });
});

test.each([
  ...Object.entries(vectors.texts).map(([path, texts]) => [path, vectors.value, texts]),
  ...vectors.whole.paths.map((path) => [path, vectors.whole.value, [vectors.whole.text]]),
])("the texts at '%s' are those that Python embeds", async (path, value, texts) => {
  const { calls, index } = newIndex([path]);
  await newStore({ index }).put([randomUUID()], "k", value);
  expect(calls.flat().sort()).toEqual(texts.toSorted());
});
