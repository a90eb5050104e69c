/** Ways in which real programs use a saver. Each takes one, and returns what its user would see. */
import { AsyncResource } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { RunnableLambda } from "@langchain/core/runnables";
import {
  Command,
  entrypoint,
  interrupt,
  MemorySaver,
  RunControl,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { copyCheckpoint, uuid6 } from "@langchain/langgraph-checkpoint";
import { collect, gate, idOf, newThread } from "./fixtures.js";
import { chain, DeltaState, State } from "./graphs.js";

const ask = () => ({ ticket: interrupt("which?") });
const resume = (answer) => new Command({ resume: answer });
const graphOf = (nodes, checkpointer, options, state) => chain(nodes, { checkpointer, ...options }, { state }).graph;
const withoutIds = ({ __interrupt__: asked, ...values }) => ({ ...values, asked: asked?.map(({ value }) => value) });

/** A thread's whole history, without its ids and times. */
async function history(graph, config) {
  const snapshots = await collect(graph.getStateHistory({ configurable: { thread_id: idOf(config) } }));
  return snapshots.map(({ values, next, metadata, tasks }) => {
    const asked = tasks.flatMap(({ interrupts }) => interrupts.map(({ value }) => value));
    return { values, next, asked, source: metadata.source, step: metadata.step };
  });
}

/** Two turns, of which the second pauses in a subgraph, is edited and is resumed. */
async function conversation(saver, config, state) {
  const inner = graphOf({ first: null, ask: ({ ticket }) => ticket === "two" && ask() }, undefined, {}, state);
  const graph = graphOf({ a: null, inner, b: null }, saver, {}, state);
  const results = [await graph.invoke({ ticket: "one" }, config), await graph.invoke({ ticket: "two" }, config)];
  results.push(await graph.invoke(resume("this"), config));
  await graph.updateState(config, { log: ["edit"] });
  results.push(await graph.invoke({ ticket: "three" }, config));
  return [results.map(withoutIds), await history(graph, config)];
}

/** Returns a saver whose three busiest calls go through `around`. */
export function wrapped(saver, around) {
  const wrapper = Object.create(saver);
  for (const name of ["getTuple", "put", "putWrites"]) {
    wrapper[name] = (config, ...rest) => around(config, (passed) => saver[name](passed, ...rest));
  }
  return wrapper;
}

const elsewhere = new AsyncResource("pool");
export const WRAPPERS = {
  "logs each call": (saver) => wrapped(saver, async (config, call) => await call(config)),
  "is a Proxy": (saver) => new Proxy(saver, {}),
  "copies the config": (saver) =>
    wrapped(saver, (config, call) => call({ ...config, metadata: { ...config.metadata } })),
  "waits for a rate limiter": (saver) => wrapped(saver, (config, call) => sleep(1).then(() => call(config))),
  "calls from a pool": (saver) => wrapped(saver, (config, call) => elsewhere.runInAsyncScope(call, null, config)),
  "passes only the ids": (saver) =>
    wrapped(saver, ({ configurable: { thread_id, checkpoint_ns, checkpoint_id } }, call) =>
      call({ configurable: { thread_id, checkpoint_ns, checkpoint_id } }),
    ),
  "waits, and passes only configurable": (saver) =>
    wrapped(saver, ({ configurable }, call) => sleep(1).then(() => call({ configurable }))),
};

export const PROGRAMS = {
  "a conversation": conversation,
  "a conversation on delta channels": (saver, config) => conversation(saver, config, DeltaState),
  ...Object.fromEntries(
    Object.entries(WRAPPERS).map(([name, wrap]) => [
      `a wrapper that ${name}`,
      (saver, config) => conversation(wrap(saver), config),
    ]),
  ),

  async "a subgraph that remembers"(saver, config) {
    const inner = graphOf({ count: ({ log }) => ({ ticket: `seen ${log.length}` }) }, true);
    const graph = graphOf({ call: async () => ({ ticket: (await inner.invoke({})).ticket }) }, saver);
    for (let turn = 0; turn < 3; turn++) await graph.invoke({}, config);
    return history(graph, config);
  },

  async "graphs in a node, with this saver, another or none"(saver, config) {
    const inners = [saver, new MemorySaver(), false, undefined].map((own) => graphOf({ x: null, y: null }, own));
    const call = async () => {
      const results = [];
      for (const inner of inners) results.push(await inner.invoke({}));
      results.push(...(await Promise.all(inners.map((inner) => inner.invoke({})))));
      return { messages: results };
    };
    const graph = graphOf({ call, ask }, saver);
    await graph.invoke({}, config);
    await graph.invoke(resume("yes"), config);
    return history(graph, config);
  },

  async "a graph in a node that is given its parent's thread id"(saver, config) {
    const inner = graphOf({ x: null }, saver);
    const call = async () => ({ messages: [await inner.invoke({}, { configurable: { thread_id: idOf(config) } })] });
    const graph = graphOf({ a: null, call, b: null }, saver);
    for (let turn = 0; turn < 2; turn++) await graph.invoke({}, config);
    return history(graph, config);
  },

  async "parallel nodes that each call a graph on one other thread"(saver, config) {
    const [inner, side] = [graphOf({ x: null, y: null }, saver), newThread()];
    const graph = new StateGraph(State)
      .addNode("work", async ({ ticket }) => ({ messages: [await inner.invoke({ ticket }, side)] }))
      .addConditionalEdges(START, () => ["1", "2", "3"].map((ticket) => new Send("work", { ticket })))
      .compile({ checkpointer: saver });
    return graph.invoke({}, config);
  },

  async "a parent without a saver, whose node calls a graph with one"(saver, config) {
    const inner = graphOf({ x: null }, saver);
    const outer = graphOf({ call: async () => ({ messages: [await inner.invoke({}, config)] }) });
    return [await outer.invoke({}), await outer.invoke({})];
  },

  async "a graph in a sequence"(saver, config) {
    const graph = graphOf({ a: null, b: null }, saver);
    const sequence = RunnableLambda.from((ticket) => ({ ticket })).pipe(graph);
    await sequence.invoke("one", config);
    await collect(await sequence.stream("two", config));
    await RunnableLambda.from(async (ticket, own) => {
      await graph.invoke({ ticket }, own);
      await graph.updateState(own, { log: ["edit"] });
      await graph.invoke({ ticket }, own);
    }).invoke("three", config);
    return history(graph, config);
  },

  async "a batch over several threads"(saver, config) {
    const metadata = { shared: true };
    const configs = [1, 2, 3].map(() => ({ ...config, ...newThread(), metadata }));
    const graph = graphOf({ a: null, b: null }, saver);
    return [await graph.batch([{}, {}, {}], configs), await graph.batch([{}, {}, {}], configs)];
  },

  async "one config object, with its signal and control, for every turn"(saver, config) {
    const shared = { ...config, metadata: { run_id: "fixed" }, control: new RunControl() };
    shared.signal = new AbortController().signal;
    const graph = graphOf({ a: null, ask }, saver);
    for (const input of [{ ticket: "1" }, resume("yes"), { ticket: "2" }, { ticket: "3" }]) {
      await graph.invoke(input, shared);
    }
    return history(graph, config);
  },

  async "a turn with the last snapshot's metadata and config"(saver, config) {
    const graph = graphOf({ reply: null }, saver);
    await graph.invoke({ log: ["one"] }, config);
    for (const word of ["two", "three"]) {
      const snapshot = await graph.getState(config);
      await graph.invoke(
        { log: [word] },
        { ...config, ...(word === "three" && snapshot.config), metadata: snapshot.metadata },
      );
    }
    return history(graph, config);
  },

  async "a stream that is answered from inside"(saver, config) {
    const graph = graphOf({ a: null, ask, again: ask }, saver);
    const turn = async (input) => {
      for await (const chunk of await graph.stream(input, config)) if (chunk.__interrupt__) await turn(resume("yes"));
    };
    // With durability "exit", MemorySaver has not been given the question when the stream shows it.
    config.durability = config.durability === "exit" ? "async" : config.durability;
    await turn({ ticket: "" });
    return history(graph, config);
  },

  async "a stream that is closed at its interrupt"(saver, config) {
    const graph = graphOf({ a: null, ask }, saver);
    for await (const chunk of await graph.stream({}, config)) if (chunk.__interrupt__) break;
    await sleep(5);
    return graph.invoke(resume("yes"), config);
  },

  async "a stream that is closed while a node runs"(saver, config) {
    const [entered, closed] = [gate(), gate()];
    const slow = ({ ticket }) => ticket === "one" && (entered.open() || closed);
    const graph = graphOf({ a: null, slow }, saver);
    const stream = await graph.stream({ ticket: "one" }, { ...config, streamMode: "values" });
    await entered;
    await stream.cancel();
    await sleep(5);
    const result = await graph.invoke({ ticket: "two" }, config);
    closed.open();
    await sleep(5);
    return [result, (await graph.getState(config)).values];
  },

  async "a stream that is edited from inside, at a breakpoint"(saver, config) {
    const graph = graphOf({ a: null, b: null }, saver, { interruptBefore: ["b"] });
    for await (const chunk of await graph.stream({}, config)) {
      if (!chunk.__interrupt__) continue;
      await sleep(5);
      await graph.updateState(config, { ticket: "edited" });
    }
    await graph.invoke(null, config);
    return history(graph, config);
  },

  async "events that are streamed, turn after turn"(saver, config) {
    const graph = graphOf({ a: null, ask }, saver);
    await collect(graph.streamEvents({}, { ...config, version: "v2" }));
    await collect(await graph.streamEvents(resume("yes"), { ...config, version: "v3" }));
    await collect(await graph.stream({}, { ...config, encoding: "text/event-stream" }));
    return history(graph, config);
  },

  async "an edit of its own thread from a node"(saver, config) {
    const edit = async () => void (await graph.updateState(config, { ticket: "edited" }, "a"));
    const graph = graphOf({ a: null, edit, b: null }, saver);
    return [await graph.invoke({ ticket: "" }, config), await graph.invoke({}, config)];
  },

  async "an edit of another thread from a node"(saver, config) {
    const side = newThread();
    const graph = graphOf({ edit: async () => void (await graph.updateState(side, { log: ["note"] }, "edit")) }, saver);
    for (let turn = 0; turn < 2; turn++) await graph.invoke({}, config);
    return [await history(graph, config), await history(graph, side)];
  },

  async "an edit from a callback at the end of a run"(saver, config) {
    const graph = graphOf({ a: null }, saver);
    const handleChainEnd = async (_outputs, _id, parent) => parent ?? graph.updateState(config, { ticket: "title" });
    for (let turn = 0; turn < 2; turn++) {
      await graph.invoke({}, { ...config, callbacks: [{ handleChainEnd, awaitHandlers: true }] });
    }
    return history(graph, config);
  },

  async "an edit and a run from work that a node has left behind"(saver, config) {
    const [ended, later] = [gate(), []];
    const work = async () => {
      await graph.updateState(config, { log: ["title"] });
      return graphOf({ x: null }, saver).invoke({}, newThread());
    };
    const graph = graphOf({ a: () => void (later.length || later.push(ended.then(work))) }, saver);
    for (let turn = 0; turn < 2; turn++) await graph.invoke({}, config);
    ended.open();
    return [await later[0], await graph.invoke({}, config)];
  },

  async "edits of a paused subgraph, of an old checkpoint and in bulk"(saver, config) {
    const inner = graphOf({ x: null, y: null }, undefined, { interruptBefore: ["y"] });
    const graph = graphOf({ a: null, inner }, saver);
    await graph.invoke({}, config);
    const { tasks, config: paused } = await graph.getState(config, { subgraphs: true });
    await graph.updateState(tasks[0].state.config, { ticket: "inside" });
    const finished = await graph.invoke(null, config);
    const branch = await graph.updateState(paused, { ticket: "earlier" });
    const steps = ["1", "2"].map((word) => ({ updates: [{ values: { log: [word] }, asNode: "a" }] }));
    await graph.bulkUpdateState(branch, steps);
    return [finished, await history(graph, config)];
  },

  async "a replay through a subgraph"(saver, config) {
    const graph = graphOf({ a: null, inner: graphOf({ x: null, ask }), b: null }, saver);
    await graph.invoke({}, config);
    const paused = (await graph.getState(config)).config;
    await graph.invoke(resume("first"), config);
    const replayed = await graph.invoke(null, { ...config, ...paused });
    return [withoutIds(replayed), await graph.invoke(resume("second"), config)];
  },

  async "a failed run that is tried again, and a drained one"(saver, config) {
    const control = new RunControl();
    let failures = 2;
    const flaky = () => (failures-- > 0 ? Promise.reject(new Error("flaky")) : control.requestDrain());
    const graph = graphOf({ a: null, flaky, b: null }, saver);
    const outcomes = [];
    for (const input of [{}, null, null])
      outcomes.push(await graph.invoke(input, { ...config, control }).catch(String));
    return [outcomes, await graph.invoke(null, config), await history(graph, config)];
  },

  async "an entrypoint with tasks and a graph"(saver, config) {
    const [double, inner] = [task("double", (n) => 2 * n), graphOf({ x: null, ask })];
    const flow = entrypoint({ name: "flow", checkpointer: saver }, async (numbers) => [
      await Promise.all(numbers.map((n) => double(n))),
      await inner.invoke({}),
    ]);
    await flow.invoke([1, 2, 3], config);
    return flow.invoke(resume("yes"), config);
  },

  async "a join of 40 nodes"(saver, config) {
    const names = Array.from({ length: 40 }, (_, index) => `summarise_report_section_${index}`);
    const builder = new StateGraph(State).addNode("merge", () => ({ log: ["merged"] }));
    for (const name of names) builder.addNode(name, () => ({})).addEdge(START, name);
    const graph = builder.addEdge(names, "merge").compile({ checkpointer: saver });
    await graph.invoke({}, config);
    return history(graph, config);
  },

  async "a direct put of an edited checkpoint, after other turns and edits"(saver, config) {
    const graph = graphOf({ a: null }, saver);
    await graph.invoke({ ticket: "old" }, config);
    for (const between of [
      () => {},
      () => graph.invoke({}, config),
      () => graph.updateState(config, { log: ["edit"] }),
    ]) {
      const saved = await saver.getTuple(config);
      await between();
      const edited = { ...copyCheckpoint(saved.checkpoint), id: uuid6(0) };
      edited.channel_values.ticket += " and new";
      await saver.put(saved.config, edited, { ...saved.metadata, pinned: true }, {});
    }
    return history(graph, config);
  },

  async "a thread that is copied with list and put"(saver, config) {
    const [graph, copy] = [graphOf({ a: null, ask }, saver), newThread()];
    await graph.invoke({}, config);
    for (const { checkpoint, metadata, parentConfig, pendingWrites } of (await collect(saver.list(config))).reverse()) {
      const parent = { configurable: { checkpoint_ns: "", ...parentConfig?.configurable, ...copy.configurable } };
      const saved = await saver.put(parent, checkpoint, metadata, checkpoint.channel_versions);
      for (const id of new Set(pendingWrites.map(([id]) => id))) {
        const writes = pendingWrites.filter(([one]) => one === id).map(([, ...write]) => write);
        await saver.putWrites(saved, writes, id);
      }
    }
    return [await graph.invoke(resume("yes"), copy), await history(graph, copy)];
  },

  async "a thread that is read, deleted and used again"(saver, config) {
    const graph = graphOf({ a: null }, saver);
    await graph.invoke({ ticket: "old" }, config);
    const { checkpoint, metadata } = await saver.getTuple(config);
    await saver.deleteThread(idOf(config));
    await saver.put(config, checkpoint, metadata, checkpoint.channel_versions);
    await graph.invoke({}, config);
    await saver.deleteThread(idOf(config));
    return graph.invoke({ ticket: "new" }, config);
  },
};
