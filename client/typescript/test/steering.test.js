import { AIMessage } from "@langchain/core/messages";
import { Annotation, Command, entrypoint, interrupt, Send, START, StateGraph, task } from "@langchain/langgraph";
import { JsonPlusSerializer } from "@langchain/langgraph-checkpoint";
import { expect, inject, test } from "vitest";
import { ConflictError, GraphChangedError, NotFoundError, Opaque, UnavailableError } from "../dist/index.js";
import { Cleanup } from "../dist/langgraph/index.js";
import { Connection } from "../dist/transport/connection.js";
import { collect, idOf, newClient, newGateway, newRelay, newSaver, newThread, node } from "./fixtures.js";
import { appending, chain, DeltaState, State } from "./graphs.js";

const ask = (question) => () => ({ ticket: interrupt(question) });
const resume = (value) => new Command({ resume: value });
const rowOf = (saver, config) => saver.client.getThread(idOf(config));
const openIn = (saver, config) => saver.client.interrupts(idOf(config));

/** Each turn is answered by a subgraph that counts its calls, and that asks first if the ticket is "refund". */
function chat(checkpointer, state) {
  const ran = [];
  const Inner = Annotation.Root({ ticket: Annotation(), reply: Annotation(), calls: appending() });
  const inner = new StateGraph(Inner)
    .addNode("count", ({ ticket, calls }) => {
      ran.push(ticket);
      return { calls: [1], reply: `${ticket === "refund" ? interrupt("Refund?") : ticket} ${calls.length + 1}` };
    })
    .addEdge(START, "count")
    .compile({ checkpointer: true });
  const answer = async ({ ticket }) => ({ messages: [new AIMessage((await inner.invoke({ ticket })).reply)] });
  const { graph } = chain({ answer }, { checkpointer }, { state });
  const texts = async (config) => ((await graph.getState(config)).values.messages ?? []).map((one) => one.content);
  return { graph, ran, texts };
}

test.for([
  ["plain", State, 1],
  ["delta", DeltaState, 2],
])("random turns, undos, restores and forks on %s channels follow a simple model", async ([, state, seed]) => {
  const saver = newSaver();
  const { graph, ran, texts } = chat(saver, state);
  const random = (below) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  let [config, now, tags] = [newThread(), undefined, []];
  const played = new Set();
  for (let step = 0; step < 40; step++) {
    const move = now ? ["turn", "approve", "undo", "undo", "tag", "restore", "fork"][random(7)] : "turn";
    const [before, calls] = [now?.texts ?? [], ran.length];
    if (move === "turn") {
      await graph.invoke({ ticket: `t${step}` }, config);
      now = { texts: [...before, `t${step} ${before.length + 1}`], previous: now };
    } else if (move === "approve") {
      await graph.invoke({ ticket: "refund" }, config);
      await graph.invoke(resume("no"), config);
      await saver.undo(config);
      expect(await rowOf(saver, config)).toMatchObject({ status: "unfinished", next: ["answer"] });
      await graph.invoke(null, config);
      const [question, another] = await openIn(saver, config);
      expect([question, another]).toMatchObject([{ node: "answer", value: "Refund?" }, undefined]);
      await graph.invoke(resume({ [question.id]: "yes" }), config);
      now = { texts: [...before, `yes ${before.length + 1}`], isApproval: true };
    } else if (move === "undo" && !now.isApproval) {
      await saver.undo(config);
      now = now.previous;
    } else if (move === "tag") {
      await saver.client.tag(idOf(config), String(tags.push(now) - 1));
    } else if (move === "restore" && tags.length) {
      const name = random(tags.length);
      const checkpoint_id = (await rowOf(saver, config)).tags[name];
      await saver.restore({ configurable: { ...config.configurable, checkpoint_id } });
      now = tags[name];
    } else if (move === "fork") {
      [config, tags] = [await saver.fork(config, idOf(newThread())), []];
    } else continue;
    played.add(move);
    if (move !== "turn" && move !== "approve") expect(ran).toHaveLength(calls);
    expect(await texts(config), `${step}: ${move}`).toEqual(now?.texts ?? []);
    expect((await rowOf(saver, config)).preview).toBe(now?.texts.at(-1) ?? "");
  }
  expect(played.size).toBe(6);
});

test("undoing the first run leaves an empty state, and a stale undo changes nothing", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph, texts } = chat(saver, DeltaState);
  await graph.invoke({ ticket: "one" }, config);
  const shown = await graph.getState(config);
  const head = await saver.undo(saver.expect(shown.config));
  await expect(saver.undo(saver.expect(shown.config))).rejects.toThrow(ConflictError);
  await expect(saver.undo(config)).rejects.toThrow(NotFoundError);
  expect(await texts(config)).toEqual([]);
  await graph.invoke({ ticket: "two" }, saver.expect(head));
  expect(await texts(config)).toEqual(["two 1"]);
});

test("a fork from before a subgraph that remembers asks its question again", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph } = chat(saver, State);
  for (const input of [{ ticket: "one" }, { ticket: "refund" }, resume("no")]) await graph.invoke(input, config);
  const fork = await saver.fork((await graph.getState(config)).parentConfig, idOf(newThread()));
  await graph.invoke(null, fork);
  expect(await openIn(saver, fork)).toMatchObject([{ value: "Refund?" }]);
});

test.for([false, true])("a restore replaces values and picks a node (deferred: %s)", async (defer) => {
  const [saver, config] = [newSaver(), newThread()];
  const graph = new StateGraph(DeltaState)
    .addNode("first", () => ({ log: ["first"] }))
    .addNode("ask", ask("?"))
    .addNode("last", ({ ticket }) => ({ log: [ticket] }), { defer })
    .addEdge(START, "first")
    .addEdge("first", "ask")
    .addEdge("ask", "last")
    .compile({ checkpointer: saver, interruptBefore: ["last"] });
  await graph.invoke({}, config);
  const values = { log: ["edited"], ticket: "new", unknown: 1 };
  await saver.client.restore(idOf(config), (await rowOf(saver, config)).headId, { values, next: ["last"] });
  for (const _ of ["the edit", "its copy"]) {
    expect((await graph.getState(config)).next).toEqual(["last"]);
    await graph.invoke(null, config);
    expect(await graph.getState(config)).toMatchObject({ values: { log: ["edited", "new"] }, next: [] });
    await saver.undo(config);
  }
});

test.for(["async", "exit"])("resuming one of two questions keeps the other's answer (%s)", async (durability) => {
  const [saver, config] = [newSaver(), { ...newThread(), durability }];
  const graph = new StateGraph(State)
    .addNode("left", () => ({ log: [interrupt("left?")] }))
    .addNode("right", chain({ inner: () => ({ log: [interrupt("right?")] }) }).graph)
    .addConditionalEdges(START, () => [new Send("left", {}), new Send("right", {})])
    .compile({ checkpointer: saver });
  await graph.invoke({}, config);
  const [left, right] = (await openIn(saver, config)).sort((one, other) => one.node.localeCompare(other.node));
  expect([left.node, left.value, right.node, right.value]).toEqual(["left", "left?", "right", "right?"]);
  await saver.client.answer(idOf(config), right.id, { ok: true }, { by: "ann" });
  await expect(saver.client.answer(idOf(config), right.id, 2)).rejects.toThrow(ConflictError);
  await graph.invoke(resume({ [left.id]: "yes" }), config);
  expect(await openIn(saver, config)).toMatchObject([{ id: right.id, answer: { value: { ok: true }, by: "ann" } }]);
  expect(await rowOf(saver, config)).toMatchObject({ status: "interrupted", answeredAt: expect.any(Date) });
  await graph.invoke(resume({ [right.id]: "yes" }), config);
  expect(await openIn(saver, config)).toEqual([]);
});

test("a task's question is listed once, and its answer does not pass to the next", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const twice = task("twice", async () => [interrupt("again?"), interrupt("again?")]);
  const flow = entrypoint({ name: "flow", checkpointer: saver }, () => twice());
  await flow.invoke({}, config);
  for (const _ of ["first", "second"]) {
    const open = await openIn(saver, config);
    expect(open).toEqual([{ id: expect.any(String), node: "flow", value: "again?" }]);
    await saver.client.answer(idOf(config), open[0].id, "yes");
    await flow.invoke(resume({ [open[0].id]: "yes" }), config);
  }
  expect((await rowOf(saver, config)).status).toBe("finished");
});

test("a question too large to declare is read from its writes, as those of release 0.1.0 are", async () => {
  const [saver, config, text] = [newSaver(), newThread(), "x".repeat(1024 * 1024)];
  const { __interrupt__ } = await chain({ ask: ask({ text }) }, { checkpointer: saver }).graph.invoke({}, config);
  expect(await openIn(saver, config)).toEqual([{ id: __interrupt__[0].id, node: "ask", value: { text } }]);
});

test("with a user's own serializer, no preview or question is in the clear", async () => {
  const [saver, config] = [newSaver({ serde: new JsonPlusSerializer() }), newThread()];
  await chain({ ask: ask("secret") }, { checkpointer: saver }).graph.invoke({ messages: [["user", "secret"]] }, config);
  expect((await rowOf(saver, config)).preview).toBe("");
  expect((await openIn(saver, config))[0].value).toBeInstanceOf(Opaque);
});

test("the answer to a breakpoint answers no question of its node", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph } = chain({ pay: ask("Pay?") }, { checkpointer: saver, interruptBefore: ["pay"] });
  saver.describe(graph);
  await graph.invoke({}, config);
  const [{ id }] = await openIn(saver, config);
  await graph.invoke(resume({ [id]: "go on" }), config);
  expect(await openIn(saver, config)).toMatchObject([{ node: "pay", value: "Pay?" }]);
});

test("each described graph stores its own shape, and marks its breakpoints", async () => {
  const [saver, connection] = [newSaver(), new Connection(inject("address"), {})];
  for (const name of ["one", "two"]) {
    const { graph } = chain({ [name]: chain({ inner: null }).graph }, { checkpointer: saver, interruptBefore: [name] });
    saver.describe(graph);
    const config = newThread();
    await graph.invoke({}, config);
    expect(await openIn(saver, config)).toMatchObject([{ node: name, value: undefined }]);
    const [row] = (await connection.call("listThreads", { threadId: idOf(config), withGraph: true })).threads;
    expect(row.graph.edges.map(({ source, target }) => `${source} ${target}`)).toEqual([
      `__start__ ${name}`,
      `${name}|__start__ ${name}|inner`,
    ]);
    await graph.invoke({}, { ...config, callbacks: [new Cleanup({ onInterrupt: "clear" })] });
    expect(await rowOf(saver, config)).toBeUndefined();
  }
  await connection.close();
});

test.for([
  ["node", (name) => ({ [name]: ask("?") })],
  ["subgraph's node", (name) => ({ outer: chain({ [name]: ask("?") }).graph })],
])("resuming at a renamed %s writes nothing, and new input is accepted", async ([, nodes]) => {
  const [saver, config] = [newSaver(), newThread()];
  await chain(nodes("review"), { checkpointer: saver }).graph.invoke({}, config);
  const { graph } = chain(nodes("approve"), { checkpointer: saver });
  saver.describe(graph);
  const [row, [{ id }]] = [await rowOf(saver, config), await openIn(saver, config)];
  for (const durability of ["async", "exit"]) {
    for (const input of [null, resume("yes"), resume({ [id]: "yes" })]) {
      await expect(graph.invoke(input, { ...config, durability })).rejects.toThrow(GraphChangedError);
    }
  }
  expect(await rowOf(saver, config)).toEqual(row);
  await graph.invoke({ ticket: "new" }, config);
  expect((await graph.invoke(resume("yes"), config)).ticket).toBe("yes");
});

test("a node beside one that the graph lacks runs only when a command names it", async () => {
  const [saver, config] = [newSaver(), newThread()];
  await saver.client.put(idOf(config), {}, { next: ["gone", "here"] });
  const { graph, ran } = chain({ here: null }, { checkpointer: saver });
  saver.describe(graph);
  const copy = graph.withConfig({ configurable: { user: "u" }, callbacks: [{}] });
  await expect(copy.invoke(null, { ...config, callbacks: [{}] })).rejects.toThrow(GraphChangedError);
  expect(ran).toEqual([]);
  await graph.invoke(new Command({ goto: "here" }), config);
  expect(ran).toEqual(["here"]);
});

test("a list pages by cursor with previews, and a fixed label keeps its first value", async () => {
  const [saver, user] = [newSaver({ fixedLabels: ["user"] }), idOf(newThread())];
  const [{ graph }, config, labels] = [
    chain({ ask: ask("?") }, { checkpointer: saver }),
    newThread({ user }),
    { user },
  ];
  await graph.invoke({ messages: [{ role: "user", content: "😀".repeat(200) }] }, config);
  await graph.invoke(null, { configurable: { ...config.configurable, user: "staff" } });
  await saver.client.put(user, { chat: [{ role: "user", content: [{ type: "text", text: " hi" }] }] }, { labels });
  const [first] = await collect(saver.client.listThreads({ labels, limit: 1 }));
  const rest = await collect(saver.client.listThreads({ labels, after: first.cursor }));
  expect([first, ...rest].map((row) => row.preview)).toEqual(["hi", "😀".repeat(120)]);
  expect(await collect(saver.client.listThreads({ labels, next: "ask" }))).toMatchObject([{ id: idOf(config) }]);
});

test("on an older server, new calls and fixed labels say that they need a newer one", async () => {
  const lacks = (method) => ["Undo", "GetServerInfo"].includes(method) && { code: "UNIMPLEMENTED", message: "no" };
  const [saver, config] = [newSaver({ fixedLabels: ["user"] }, (await newGateway(lacks)).address), newThread()];
  const { graph, ran } = chain({ one: null }, { checkpointer: saver });
  await expect(graph.invoke({}, newThread({ user: "u" }))).rejects.toThrow("newer server");
  expect(ran).toEqual([]);
  await graph.invoke({}, config);
  await expect(saver.undo(config)).rejects.toThrow("newer server");
  await expect(collect(saver.client.watch("t"))).rejects.toThrow("newer server");
});

test("a watch gives each state once, outlives its connection, and ends with its signal or its client", async () => {
  const [relay, writer, id, stop] = [await newRelay(), newClient(), idOf(newThread()), new AbortController()];
  const client = newClient({}, relay.address);
  const [rows, all] = [client.watch(id, { signal: stop.signal }), client.watchThreads({ labels: { id } })];
  expect(await rows.next()).toEqual({ done: false, value: undefined });
  await writer.put(id, {}, { labels: { id } });
  for (const one of [rows, all]) expect((await one.next()).value.id).toBe(id);
  relay.cut();
  const next = rows.next();
  await expect.poll(() => client.getThread(id)).toBeDefined();
  await writer.tag(id, "v1");
  for (const one of [next, all.next()]) expect(Object.keys((await one).value.tags)).toEqual(["v1"]);
  const [aborted, closed] = [rows.next(), all.next()];
  stop.abort(new Error("enough"));
  await expect(aborted).rejects.toThrow("enough");
  await client.close();
  expect((await closed).done).toBe(true);
  relay.stop();
  await expect(newClient({ timeout: 200 }, relay.address).watch(id).next()).rejects.toThrow(UnavailableError);
});

test("a watch that is no longer read lets its process end", async () => {
  expect((await node("watcher.mjs", inject("address"))).stdout).toBe("read\n");
});

test("durations are taken as people write them, but a lone M is not", async () => {
  const [client, id] = [newClient(), idOf(newThread())];
  await client.put(id, {});
  for (const [ttl, hours] of Object.entries({ "2 Weeks": 336, "1 day, 2 hrs": 26, P1MT30M: 720.5, ".5h": 0.5 })) {
    expect((await client.updateThread(id, { ttl })).ttl).toBe(hours * 3600e3);
  }
  for (const ttl of ["1M", "P", "5", "1 fortnight"])
    await expect(client.updateThread(id, { ttl })).rejects.toThrow("ttl");
});
