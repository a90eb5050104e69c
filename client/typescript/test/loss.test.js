import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { promisify } from "node:util";
import { Annotation, END } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import {
  AlreadyExistsError,
  ConflictError,
  DataLossError,
  InvalidArgumentError,
  NotFoundError,
} from "../dist/index.js";
import { collect, gate, idOf, newClient, newGateway, newSaver, newServer, newThread, pathOf } from "./fixtures.js";
import { chain, DeltaState, delta, looping, State } from "./graphs.js";
import { BIN } from "./servers.js";

const run = promisify(execFile);
const upTo = (count) => Array.from({ length: count }, (_, index) => index);
const stored = async (config, state = State, address = undefined) =>
  (await chain({ step: null }, { checkpointer: newSaver({}, address) }, { state }).graph.getState(config)).values;

test("when the database goes back, its runs and stale revisions are refused, and no thread has a hole", async () => {
  const server = await newServer();
  const cases = ["error", "branch"].flatMap((onConflict) =>
    ["async", "sync"].flatMap((durability) => [State, DeltaState].map((state) => ({ onConflict, durability, state }))),
  );
  const stops = new Map([4, 7].map((length) => [length, { reached: [], passed: gate() }]));
  const runs = cases.map(({ onConflict, durability, state }) => {
    const [saver, config, reached] = [newSaver({ onConflict }, server.address), newThread(), { 4: gate(), 7: gate() }];
    for (const [length, stop] of stops) stop.reached.push(reached[length].then(() => saver.getTuple(config)));
    const step = async ({ log }) => {
      reached[log.length]?.open();
      await stops.get(log.length)?.passed;
      return { log: [log.length] };
    };
    const graph = looping(state, saver, step, ({ log }) => log.length < 10);
    return { config, state, outcome: graph.invoke({ log: [0] }, { ...config, durability }).catch((error) => error) };
  });
  const client = newClient({}, server.address);
  const kept = await client.put("order", { amount: 1 });
  await Promise.all(stops.get(4).reached);
  const restore = server.backUp();
  const lost = await client.put("order", { amount: 80 }, { expectedRevision: kept.revision });
  stops.get(4).passed.open();
  await Promise.all(stops.get(7).reached);
  await restore();
  stops.get(7).passed.open();

  for (const { config, state, outcome } of runs) {
    expect(await outcome).toBeInstanceOf(DataLossError);
    expect((await stored(config, state, server.address)).log).toEqual(upTo(4));
  }
  await client.put("order", { amount: 9000 }, { expectedRevision: kept.revision });
  await expect(client.put("order", { amount: 80 }, { expectedRevision: lost.revision })).rejects.toThrow(ConflictError);
});

test.each(["async", "sync"])("with durability %s, no checkpoint follows one that failed", async (durability) => {
  let puts = 0;
  const refusal = { code: "PERMISSION_DENIED", message: "not this one" };
  const { address } = await newGateway((method) => method === "Put" && ++puts === 4 && refusal);
  const inner = chain({ x: null, y: null }).graph;
  const tolerant = () => inner.invoke({}).catch(() => {});
  const [{ graph }, config] = [
    chain({ a: null, tolerant, b: null }, { checkpointer: newSaver({}, address) }),
    newThread(),
  ];
  await expect(graph.invoke({}, { ...config, durability })).rejects.toThrow("not this one");
  expect(await collect(newSaver().list(config))).toHaveLength(3);
});

test("a slow branch whose ancestors have been pruned is refused or whole", async () => {
  const [saver, config, entered, pruned] = [
    newSaver({ keepLast: 2, onConflict: "branch" }),
    newThread(),
    gate(),
    gate(),
  ];
  const build = (reply) => chain({ reply }, { checkpointer: saver }, { state: DeltaState }).graph;
  for (let turn = 0; turn < 3; turn++) await build(null).invoke({ log: ["first"] }, config);
  const slow = build(() => entered.open() || pruned).invoke({ log: ["ask"] }, { ...config, durability: "sync" });
  await entered;
  for (let turn = 0; turn < 4; turn++) await build(null).invoke({ log: ["other"] }, config);
  await saver.client.prune(idOf(config), { keepLast: 2 });
  const before = await stored(config, DeltaState);
  pruned.open();
  const outcome = await slow.catch((error) => (error instanceof NotFoundError ? before : Promise.reject(error)));
  expect(await stored(config, DeltaState)).toEqual(outcome);
  expect(outcome.log.slice(0, 7)).toEqual([...Array(3).fill(["first", "reply"]).flat(), "ask"]);
});

describe("removing a run", () => {
  async function twoTurns() {
    const [saver, config] = [newSaver(), newThread()];
    const { graph } = chain({ a: null, b: null, c: null }, { checkpointer: saver });
    const states = [await graph.invoke({ log: ["one"] }, config), await graph.invoke({ log: ["two"] }, config)];
    return { saver, config, states, runIds: [(await graph.getState(config)).metadata.run_id] };
  }

  test("is refused if the state from before it has been pruned", async () => {
    const { saver, config, states, runIds } = await twoTurns();
    await saver.client.prune(idOf(config), { keepLast: 3 });
    await expect(saver.client.prune(idOf(config), { runIds })).rejects.toThrow(InvalidArgumentError);
    expect(await stored(config)).toEqual(states[1]);
  });

  test("from a fork leaves its source alone", async () => {
    const { saver, config, states, runIds } = await twoTurns();
    const copy = await saver.fork(config, randomUUID());
    await saver.client.prune(idOf(copy), { runIds });
    expect([await stored(copy), await stored(config)]).toEqual(states);
  });
});

test("a generated run id is marked as one, and never names a second run", async () => {
  const [{ graph }, config] = [chain({ a: null }, { checkpointer: newSaver() }), newThread()];
  const turn = async (metadata) => {
    await graph.invoke({}, { ...config, metadata });
    return (await graph.getState(config)).metadata;
  };
  const first = await turn({});
  const second = await turn(first);
  for (const { run_id } of [first, second]) expect(run_id).toMatch(/^.{8}-.{4}-8.{3}-[89ab].{3}-c4ec.{8}$/);
  expect(second.run_id).not.toBe(first.run_id);
  expect((await turn({ run_id: "mine" })).run_id).toBe("mine");
});

test("erasure finds a thread whose label came from the context, or lay behind a host's empty one", async () => {
  const [saver, user_id] = [newSaver({ labels: ["user_id"] }), randomUUID()];
  const { graph } = chain({ a: null }, { checkpointer: saver });
  await graph.invoke({}, { ...newThread(), context: { user_id } });
  await graph.invoke({}, { ...newThread({ user_id: "" }), metadata: { user_id } });
  await graph.updateState(newThread({ user_id }), { ticket: "edited" }, "a");
  expect(await saver.client.deleteThreads({ labels: { user_id } })).toBe(3);
});

test("excludeMetadata keeps a key out of what is stored", async () => {
  const [saver, config] = [newSaver({ excludeMetadata: ["api_key"] }), newThread()];
  const { graph } = chain({ a: null }, { checkpointer: saver });
  await graph.invoke({}, config);
  await graph.updateState({ ...config, metadata: { api_key: "secret", by: "ann" } }, null, END);
  const { metadata } = await saver.client.get(idOf(config));
  expect([metadata.by, metadata.api_key]).toEqual(["ann", undefined]);
});

test("a direct put under a stored id is refused, with the remedy", async () => {
  const [saver, config] = [newSaver(), newThread()];
  await chain({ a: null }, { checkpointer: saver }).graph.invoke({}, config);
  const { parentConfig, checkpoint, metadata } = await saver.getTuple(config);
  const put = saver.put(parentConfig, checkpoint, { ...metadata, pinned: true }, {});
  await expect(put).rejects.toThrow(AlreadyExistsError);
  await expect(put).rejects.toThrow("under a new id");
});

test("a damaged thread hides no other from a listing or an erasure, and can be deleted", async () => {
  const server = await newServer();
  const [saver, labels] = [newSaver({ labels: () => ({ user: "ann" }) }, server.address), { user: "ann" }];
  const { graph } = chain({ a: null }, { checkpointer: saver });
  for (const thread_id of ["first", "second", "third"]) await graph.invoke({}, { configurable: { thread_id } });
  await server.kill("SIGTERM");
  const damage = `
import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    number, header = db.execute("SELECT id, header FROM threads ORDER BY id LIMIT 1 OFFSET 1").fetchone()
    db.execute("UPDATE threads SET header = ? WHERE id = ?", (header[:-1] + bytes([header[-1] ^ 1]), number))`;
  await run(join(BIN, "python"), ["-c", damage, join(server.folder, "store.db")]);
  await server.start();

  for (const [listing, nameOf] of [
    [saver.client.listThreads(), (row) => row.id],
    [saver.list({}), (tuple) => idOf(tuple.config)],
  ]) {
    const seen = new Set();
    const read = async () => {
      for await (const item of listing) seen.add(nameOf(item));
    };
    await expect(read()).rejects.toThrow(DataLossError);
    expect(seen).toEqual(new Set(["first", "third"]));
  }
  await expect(saver.client.getThread("second")).rejects.toThrow(DataLossError);
  await expect(saver.client.deleteThreads({ labels })).rejects.toThrow("with 2 deleted");
  await saver.deleteThread("second");
  expect(await collect(saver.client.listThreads())).toEqual([]);
});

test("closing waits for the writes in flight", async () => {
  const [client, id] = [newClient(), randomUUID()];
  await client.put(id, { n: 0 });
  const writes = [
    client.put(id, { n: 1 }),
    client.updateThread(id, { labels: { a: "b" } }),
    client.fork(id, `${id}-b`),
  ];
  await Promise.all([client.close(), ...writes]);
  expect((await newClient().get(`${id}-b`)).values).toEqual({ n: 1 });
});

test("closing a saver waits for the steps that a run has finished", async () => {
  const [saver, config, finished] = [newSaver(), newThread(), gate()];
  const { graph } = chain({ a: null, b: null, c: null, last: () => void finished.open() }, { checkpointer: saver });
  const outcome = graph.invoke({}, config);
  await finished;
  await saver.close();
  expect(await stored(config)).toEqual(await outcome);
});

test("keep-last frees a thread whose two delta channels take their snapshots at different steps", async () => {
  const [saver, config, state] = [newSaver(), newThread(), Annotation.Root({ a: delta(7), b: delta(11) })];
  const step = () => ({ a: [0], b: [0] });
  const result = await looping(state, saver, step, ({ a }) => a.length < 70).invoke({ a: [], b: [] }, config);
  await saver.client.prune(idOf(config), { keepLast: 5 });
  expect(await stored(config, state)).toEqual(result);
  expect((await saver.client.getThread(idOf(config))).checkpointCount).toBeLessThan(25);
});

test("a state of 2.4 MB takes under 100 MB while the server stalls", async () => {
  const server = await newServer();
  const { stdout } = await run(process.execPath, [
    "--expose-gc",
    pathOf("stalled.mjs"),
    server.address,
    server.process.pid,
  ]);
  console.info("megabytes while the server stalls:", stdout);
  expect(Number.parseFloat(stdout)).toBeLessThan(100);
});
