/** The JavaScript twins of tests/handoff/twins.py. Takes one JSON request a line, and answers each with a line. */
import { createInterface } from "node:readline";
import { isDeepStrictEqual } from "node:util";
import { AIMessage } from "@langchain/core/messages";
import { Annotation, Command, DeltaChannel, interrupt, Send, START, StateGraph, task } from "@langchain/langgraph";
import { RemoteSaver } from "checkpointd/langgraph";
import { appending } from "./graphs.js";

const fields = { item: Annotation(), kept: appending(), messages: appending() };
const State = Annotation.Root({ ...fields, log: appending() });
const Delta = Annotation.Root({ ...fields, log: new DeltaChannel((state, writes) => [...state, ...writes.flat()]) });
let ran;

const node =
  (name, questions = 0) =>
  (state) => {
    const label = name + (state.item ?? "");
    ran.push(label);
    const answers = Array.from({ length: questions }, (_, number) => interrupt(`${label}?${number}`));
    return { log: [label, ...answers] };
  };

/** `nodes` maps a name to its count of questions, or to a function or a graph. An edge is `[from, to]`. */
function graph(nodes, edges, { state = State, defer } = {}) {
  const builder = new StateGraph(state);
  for (const [name, body] of Object.entries(nodes)) {
    builder.addNode(name, typeof body === "number" ? node(name, body) : body, { defer: name === defer });
  }
  for (const [from, to] of edges) {
    if (typeof to === "function") builder.addConditionalEdges(from, to);
    else builder.addEdge(from, to);
  }
  return builder;
}

const line = (...names) => names.map((name, index) => [names[index - 1] ?? START, name]);
const fan = () => ["x", "y", "z"].map((item) => new Send("work", { item }));
const inner = (options) => graph({ first: 0, ask: 2, last: 0 }, line("first", "ask", "last")).compile(options);
const calling = (subgraph) => async (state) => ({
  log: (await subgraph.invoke(state.item ? { item: state.item } : {})).log,
});

const GRAPHS = {
  questions: () => graph({ a: 0, ask: 3, z: 0 }, line("a", "ask", "z")),
  parallel: () => graph({ done: 0, ask: 2, z: 0 }, [...line("done"), ...line("ask"), [["done", "ask"], "z"]]),
  "half-full join": () => graph({ a: 0, b: 0, c: 1, z: 2 }, [...line("a"), ...line("b", "c"), [["a", "c"], "z"]]),
  "unused join": () => graph({ a: 0, b: 0, z: 0, ask: 2 }, [...line("z"), ...line("ask", "a", "b"), [["a", "b"], "z"]]),
  deferred: () => graph({ a: 0, b: 0, c: 1, z: 1 }, [...line("a", "z"), ...line("b", "c")], { defer: "z" }),
  sends: () =>
    graph({ work: (state) => node("work", state.item === "x" ? 0 : 2)(state), z: 0 }, [
      [START, fan],
      ["work", "z"],
    ]),
  subgraph: () => graph({ a: 0, sub: inner(), z: 0 }, line("a", "sub", "z")),
  "nested subgraphs": () => graph({ mid: graph({ m: 0, sub: inner() }, line("m", "sub")).compile() }, line("mid")),
  "sends to a subgraph": () => graph({ work: calling(inner()) }, [[START, fan]]),
  "a subgraph called twice": () => {
    const call = calling(inner());
    return graph(
      { twice: async (state) => ({ log: [...(await call(state)).log, ...(await call(state)).log] }) },
      line("twice"),
    );
  },
  "a subgraph that pauses without asking": () =>
    graph({ sub: inner({ interruptBefore: ["ask", "last"] }) }, line("sub")),
  "a subgraph that pauses behind an unused join": () =>
    graph({ a: 0, b: 0, sub: inner({ interruptBefore: ["ask"] }), z: 0 }, [
      ...line("sub", "z"),
      [START, () => []],
      [["a", "b"], "sub"],
    ]),
  "a subgraph with memory": () => graph({ sub: inner({ checkpointer: true }) }, line("sub")),
  delta: () => graph({ a: 0, b: 0, ask: 2, z: 1 }, [...line("a", "b", "z"), ["a", "ask"]], { state: Delta }),
  functional: () => {
    const helper = task("helper", () => node("helper")({}));
    return graph({ ask: async (state) => (await helper()) && node("ask", 1)(state) }, line("ask"));
  },
  timed: () => graph({ work: 1 }, [[START, () => new Send("work", {}, { timeout: 600_000 })]]),
  carry: () => {
    const add = () => ({
      kept: ["js"],
      messages: [new AIMessage({ content: "from js \ud83d", response_metadata: { a: 1 } })],
    });
    return graph({ add }, line("add"));
  },
};

const OWN = [new Map([["a", 1]]), /a/i, 2n ** 63n, new Date(1), new Set([1]), new Error("e"), new Uint8Array(1)];

async function answer({ address, name, thread, input, resume, own, durability }) {
  const saver = new RemoteSaver(address);
  const compiled = GRAPHS[name]().compile({ checkpointer: saver });
  const config = { configurable: { thread_id: thread }, durability };
  const reply = {};
  ran = reply.ran = [];
  try {
    if (resume) await compiled.invoke(new Command({ resume }), config);
    else if (input !== undefined) await compiled.invoke(own ? { kept: OWN } : input, config);
  } catch (error) {
    reply.error = `${error.name}: ${error.message}`;
  }
  const { values, next, tasks } = await compiled.getState(config);
  const open = tasks.filter((one) => one.result === undefined).flatMap((one) => one.interrupts);
  Object.assign(reply, {
    log: values.log,
    next,
    questions: Object.fromEntries(open.map(({ id, value }) => [value, id])),
  });
  reply.classes = values.messages?.map((message) => message.constructor.name);
  reply.intact = isDeepStrictEqual(values.kept?.slice(0, OWN.length), OWN);
  reply.history = [];
  for await (const old of compiled.getStateHistory(config)) {
    reply.history.push([old.config.configurable.checkpoint_id, old.values.log ?? [], old.next.toSorted()]);
  }
  await saver.close();
  return reply;
}

for await (const request of createInterface(process.stdin))
  console.log(JSON.stringify(await answer(JSON.parse(request))));
