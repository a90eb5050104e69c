import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import {
  Annotation,
  Command,
  DeltaChannel,
  entrypoint,
  interrupt,
  MessagesAnnotation,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { describe, expect, inject, test } from "vitest";
import { HandoffError, InvalidArgumentError, UnavailableError } from "../dist/index.js";
import { Connection } from "../dist/transport/connection.js";
import { collect, idOf, newRelay, newSaver, newServer, newThread, node } from "./fixtures.js";
import { appending, approval, chain } from "./graphs.js";

describe("an approval", () => {
  test("resumes after both the client and the server were killed", async () => {
    const [server, config] = [await newServer(), newThread()];
    await expect(node("crash.mjs", server.address, idOf(config), "paused")).rejects.toMatchObject({
      signal: "SIGKILL",
    });
    await server.kill();
    await expect(newSaver({ timeout: 300 }, server.address).getTuple(config)).rejects.toThrow(UnavailableError);
    await server.start();
    const { graph, ran } = approval(newSaver({}, server.address));
    const state = await graph.invoke(null, config);
    expect(ran).toEqual(["review", "write"]);
    expect(state.log).toEqual(["prepare", "review", "write"]);
    expect(state.messages[1].tool_calls).toMatchObject([{ args: { ticket: "ticket-42" } }]);
  });

  test("starts again on a plain call, with the old state, even under the same run id", async () => {
    const [{ graph, ran }, config] = [approval(newSaver()), newThread({ run_id: "fixed" })];
    await graph.invoke({ ticket: "a" }, config);
    expect(await graph.invoke({ ticket: "b" }, config)).toMatchObject({ ticket: "b", log: ["prepare", "prepare"] });
    expect(ran).toEqual(["prepare", "prepare"]);
  });

  test("runs no node from a checkpoint id on an unused thread", async () => {
    const [{ graph, ran }, config] = [approval(newSaver()), newThread()];
    await graph.invoke({ ticket: "a" }, config);
    const { checkpoint_id } = (await graph.getState(config)).config.configurable;
    await expect(graph.invoke(null, newThread({ checkpoint_id }))).rejects.toThrow("no input");
    expect(ran).toEqual(["prepare"]);
  });
});

test("time travel and forks leave the history whole, and each other alone", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph, ran } = chain({ a: null, b: null, c: null }, { checkpointer: saver });
  await graph.invoke({ ticket: "1" }, config);
  await graph.invoke({ ticket: "2" }, config);
  const history = await collect(graph.getStateHistory(config));
  expect(history.map((one) => one.next[0]).slice(0, 5)).toEqual([undefined, "c", "b", "a", START]);
  expect((await collect(saver.client.list(idOf(config), { limit: 2 }))).map((one) => one.nodes)).toEqual([
    ["c"],
    ["b"],
  ]);

  const old = history.findLast((one) => one.next[0] === "b");
  ran.length = 0;
  expect((await graph.invoke(null, old.config)).log).toEqual(["a", "b", "c"]);
  expect(ran).toEqual(["b", "c"]);
  for (const name of ["x", "y", "z"]) {
    const branch = await saver.fork(old.config, idOf(config) + name);
    await graph.updateState(branch, { log: [name] });
    expect((await graph.invoke(null, branch)).log).toEqual(["a", name, "b", "c"]);
  }
  const after = await collect(graph.getStateHistory(config));
  expect(after.slice(-history.length).map((one) => one.values)).toEqual(history.map((one) => one.values));
  expect(after[0].values.log).toEqual(["a", "b", "c"]);
});

test("a paused subgraph goes with a fork, and survives a prune", async () => {
  const [saver, config, ran] = [newSaver(), newThread(), []];
  const inner = chain({ first: null, ask: () => ({ ticket: interrupt("which?") }) }, {}, { ran }).graph;
  const { graph } = chain({ inner }, { checkpointer: saver });
  await graph.invoke({ ticket: "" }, config);
  await saver.client.prune(idOf(config), { keepLast: 1 });
  const branch = await saver.fork(config, `${idOf(config)}-b`);
  await saver.deleteThread(idOf(config));
  expect((await graph.invoke(new Command({ resume: "this" }), branch)).ticket).toBe("this");
  expect(ran).toEqual(["first", "ask", "ask"]);
});

test("a finished @task does not run again", async () => {
  let calls = 0;
  const count = task("count", () => ++calls);
  const flow = entrypoint({ name: "flow", checkpointer: newSaver() }, async () => [await count(), interrupt("?")]);
  const config = newThread();
  await flow.invoke({}, config);
  expect(await flow.invoke(new Command({ resume: "yes" }), config)).toEqual([1, "yes"]);
});

test("a thread's row has its labels, retention, status and next nodes", async () => {
  const saver = newSaver({ labels: ["user_id"], ttl: "30d", keepLast: 50 });
  const config = newThread({ user_id: 7, api_key: "secret" });
  const ask = () => {
    if (interrupt("go?") === "fail") throw new Error("failed");
  };
  const { graph } = chain({ ask }, { checkpointer: saver });
  const row = () => saver.client.getThread(idOf(config));
  await graph.invoke({ ticket: "" }, config);
  expect(await row()).toMatchObject({ labels: { user_id: "7" }, ttl: 30 * 86400e3, keepLast: 50, next: ["ask"] });
  expect((await row()).status).toBe("interrupted");
  await expect(graph.invoke(new Command({ resume: "fail" }), config)).rejects.toThrow("failed");
  expect((await row()).status).toBe("failed");
  await graph.updateState(config, {}, "ask");
  expect((await row()).status).toBe("finished");
  expect(inspect(await collect(saver.client.list(idOf(config))), { depth: null })).not.toContain("secret");
});

test("a run is undone by the run id in its history", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph } = chain({ a: null }, { checkpointer: saver });
  await graph.invoke({ ticket: "kept" }, config);
  await graph.invoke({ ticket: "undone" }, config);
  await saver.client.prune(idOf(config), { runIds: [(await graph.getState(config)).metadata.run_id] });
  expect((await graph.getState(config)).values).toMatchObject({ ticket: "kept", log: ["a"] });
});

describe.each(["async", "exit"])("a delta channel, with durability %s", (durability) => {
  const build = (saver) => {
    const items = new DeltaChannel((state, writes) => [...state, ...writes.flat()], { snapshotFrequency: 5 });
    return chain({ a: null }, { checkpointer: saver }, { state: Annotation.Root({ items, log: appending() }) }).graph;
  };

  test("is whole for a new saver after a prune", async () => {
    const [saver, config] = [newSaver(), { ...newThread(), durability }];
    for (let item = 0; item < 8; item++) await build(saver).invoke({ items: [item] }, config);
    expect(await saver.client.prune(idOf(config), { keepLast: 1 })).toBeGreaterThan(0);
    expect((await build(newSaver()).getState(config)).values.items).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  });

  test("keeps its branches apart", async () => {
    const [graph, config] = [build(newSaver()), { ...newThread(), durability }];
    await graph.invoke({ items: [1] }, config);
    const base = (await graph.getState(config)).config;
    await graph.invoke({ items: [2] }, config);
    const first = (await graph.getState(config)).config;
    await graph.invoke({ items: [3] }, { ...base, durability });
    expect((await graph.getState(config)).values.items).toEqual([1, 3]);
    const edited = await graph.updateState(base, { items: [4] }, "a");
    expect((await graph.getState(edited)).values.items).toEqual([1, 4]);
    expect((await graph.getState(first)).values.items).toEqual([1, 2]);
  });
});

const text = (length) => randomBytes(length).toString("base64").slice(0, length);
const chat = (saver) =>
  new StateGraph(MessagesAnnotation)
    .addNode("model", () => ({ messages: [new AIMessage(text(3000))] }))
    .addEdge(START, "model")
    .compile({ checkpointer: saver });
const storedBytes = (server) =>
  Buffer.concat(readdirSync(server.folder).map((name) => readFileSync(join(server.folder, name))));

test("a chat of 200 turns takes under 4 MB, on disk and each way on the wire", async () => {
  const server = await newServer();
  const [relay, config] = [await newRelay(server.address), newThread()];
  const graph = chat(newSaver({}, relay.address));
  let state;
  for (let turn = 0; turn < 200; turn++)
    state = await graph.invoke({ messages: [new HumanMessage(text(200))] }, config);
  const read = (await chat(newSaver({}, server.address)).getState(config)).values.messages;
  expect(read.map((message) => message.content)).toEqual(state.messages.map((message) => message.content));
  await server.kill("SIGTERM");
  const sizes = { disk: storedBytes(server).length, sent: relay.sent.length, received: relay.received };
  console.info("200 turns, 640,000 characters:", sizes);
  for (const size of Object.values(sizes)) expect(size).toBeLessThan(4e6);
});

test("a message that is changed in place is saved, and what was read is the reader's own", async () => {
  const edit = ({ messages }) => {
    messages[0].content = "edited";
  };
  const [{ graph }, config] = [chain({ a: null, edit }, { checkpointer: newSaver() }), newThread()];
  await graph.invoke({ messages: [new HumanMessage(text(500))] }, { ...config, durability: "sync" });
  (await graph.getState(config)).values.messages[0].content = "scribbled";
  expect((await graph.getState(config)).values.messages[0].content).toBe("edited");
});

test("with an encrypting serde no text leaves the client, and an item is encrypted once", async () => {
  const [key, plain, relay, config] = [randomBytes(32), new JsonPlusSerializer(), await newRelay(), newThread()];
  let answersSealed = 0;
  const serde = {
    async dumpsTyped(value) {
      if (value instanceof AIMessage) answersSealed++;
      const [[type, data], nonce] = [await plain.dumpsTyped(value), randomBytes(16)];
      return [`${type}+aes`, Buffer.concat([nonce, createCipheriv("aes-256-ctr", key, nonce).update(data)])];
    },
    loadsTyped: (type, data) =>
      plain.loadsTyped(
        type.slice(0, -4),
        createDecipheriv("aes-256-ctr", key, data.slice(0, 16)).update(data.slice(16)),
      ),
  };
  const ask = () => ({ ticket: interrupt("secret?") });
  const { graph } = chain({ ask }, { checkpointer: newSaver({ serde }, relay.address) });
  await graph.invoke({ ticket: "secret" }, config);
  expect((await graph.invoke(new Command({ resume: "secret!" }), config)).ticket).toBe("secret!");
  expect(relay.sent.includes(idOf(config))).toBe(true);
  expect(relay.sent.includes("secret")).toBe(false);

  const long = newThread();
  for (let turn = 0; turn < 20; turn++) {
    await chat(newSaver({ serde }, relay.address)).invoke({ messages: [new HumanMessage("hello")] }, long);
  }
  const saver = newSaver({ serde }, relay.address);
  expect((await chat(saver).getState(long)).values.messages.at(-1)).toBeInstanceOf(AIMessage);
  // Once as a write, and once in the state, where the reducer has given it an id.
  expect(answersSealed).toBe(2 * 20);
});

test("plain state with next nodes is continued, and one that names no node says why and runs none", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph, ran } = approval(saver);
  await saver.client.put(idOf(config), { ticket: "t", log: ["by hand"] }, { next: ["__PARALLEL__(prepare)"] });
  await expect(graph.invoke(null, config)).rejects.toThrow(HandoffError);
  expect((await graph.getState(config)).values.log).toEqual(["by hand"]);
  const [byHand, values] = [
    new Connection(inject("address"), {}),
    { ticket: { form: { case: "json", value: '"t"' } } },
  ];
  await byHand.call("put", { threadId: idOf(config), checkpoint: { id: "first", next: ["review"], values } });
  byHand.close();
  await expect(graph.invoke(null, config)).rejects.toThrow("not a UUID");
  expect((await graph.getState(config)).values.ticket).toBe("t");
  expect(ran).toEqual([]);
  await saver.client.put(idOf(config), { ticket: "t", log: ["by hand"] }, { next: ["review"] });
  expect((await graph.invoke(null, config)).log).toEqual(["by hand", "review", "write"]);
});

test("thread ids follow one rule", async () => {
  const { graph } = chain({ a: null }, { checkpointer: newSaver() });
  await graph.invoke({ ticket: "zero" }, { configurable: { thread_id: 0 } });
  expect((await graph.getState({ configurable: { thread_id: "0" } })).values.ticket).toBe("zero");
  for (const thread_id of [null, {}, "", 1.5, "\ud800"]) {
    await expect(graph.invoke({}, { configurable: { thread_id } })).rejects.toThrow(InvalidArgumentError);
  }
  await expect(graph.invoke({}, { configurable: { thread_id: "x".repeat(4000) } })).rejects.toThrow(/thread id.*1,024/);
});

test("a config that holds the saver can be printed, and shows no token", () => {
  const config = newThread({ saver: newSaver({ token: "hunter2" }) });
  expect(JSON.stringify(config) + inspect(config, { depth: null, showHidden: true })).not.toContain("hunter2");
});
