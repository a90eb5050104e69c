import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ConflictError, OutcomeUnknownError } from "../dist/index.js";
import { collect, gate, idOf, newGateway, newSaver, newThread, sized } from "./fixtures.js";
import { chain, DeltaState, State } from "./graphs.js";

/** Each starts a run, and returns a function that stops it. */
const STOPS = {
  "an aborted invoke"(graph, input, config) {
    const controller = new AbortController();
    const run = graph.invoke(input, { ...config, signal: controller.signal }).catch(() => {});
    return () => controller.abort() ?? run;
  },
  "an abort that is not waited for"(graph, input, config) {
    const controller = new AbortController();
    graph.invoke(input, { ...config, signal: controller.signal }).catch(() => {});
    return () => controller.abort();
  },
  "a break out of a stream"(graph, input, config) {
    const stream = graph.stream(input, { ...config, streamMode: "values", subgraphs: true });
    return async () => {
      for await (const _ of await stream) break;
    };
  },
  "a cancelled stream of events"(graph, input, config) {
    const stream = graph.streamEvents(input, { ...config, version: "v2" });
    return () => stream.cancel();
  },
  "a stream that is dropped"(graph, input, config) {
    const stream = graph.stream(input, { ...config, streamMode: "values" });
    return () => stream;
  },
};

const moments = fc.record({
  stop: fc.constantFrom(...Object.keys(STOPS)),
  durability: fc.constantFrom("async", "sync", "exit"),
  isDelta: fc.boolean(),
  isFirstTurn: fc.boolean(),
  // A moment is counted in nodes begun, then in turns of the event loop, and then in turns of the microtask queue.
  nodes: fc.nat(5),
  turns: fc.nat(12),
  ticks: fc.nat(60),
});

test("after a run is stopped at any moment, the next message is answered and stored", {
  timeout: 900_000,
}, async () => {
  const [saver, reader, finished] = [newSaver(), newSaver(), []];
  const build = (checkpointer, state, work) => {
    const inner = chain({ x: work, y: work, z: work }, {}, { state }).graph;
    const call = async ({ ticket }) => ({ messages: (await inner.invoke({ ticket })).log });
    return chain({ first: work, call, last: work }, { checkpointer }, { state }).graph;
  };
  for (const moment of fc.sample(moments, { seed: 3, numRuns: sized(60, 500), unbiased: true })) {
    const [config, reached, state] = [
      { ...newThread(), durability: moment.durability },
      gate(),
      moment.isDelta ? DeltaState : State,
    ];
    let begun = 0;
    const graph = build(saver, state, async ({ ticket }) => {
      if (ticket !== "stopped") return;
      if (++begun === moment.nodes) reached.open();
      await sleep(2);
    });
    if (!moment.isFirstTurn) await graph.invoke({ ticket: "earlier", log: ["earlier"] }, config);
    const stop = STOPS[moment.stop](graph, { ticket: "stopped", log: ["stopped"] }, config);
    if (moment.nodes) await reached;
    for (let turn = 0; turn < moment.turns; turn++) await nextTurn();
    for (let tick = 0; tick < moment.ticks; tick++) await null;
    await stop();
    const answer = await graph.invoke({ ticket: "next", log: ["next"] }, config).catch((cause) => {
      throw new Error(`The next message failed after ${JSON.stringify(moment)}.`, { cause });
    });
    expect(answer.log.slice(-4), JSON.stringify(moment)).toEqual(["next", "first", "call", "last"]);
    expect(answer.log.includes("earlier")).toBe(!moment.isFirstTurn);
    finished.push({ moment, config, state, answer });
  }
  // By now, whatever a stopped run had left to write has been sent.
  await sleep(200);
  for (const { moment, config, state, answer } of finished) {
    expect((await build(reader, state).getState(config)).values, JSON.stringify(moment)).toEqual(answer);
  }
});

test.for(["error", "branch"])(
  "a write that got no answer neither fails the next run nor writes over it, with onConflict %s",
  async (onConflict) => {
    let [isHolding, late] = [false, undefined];
    const arrive = () => late?.().catch(() => {});
    const gateway = await newGateway(async (method, deliver) => {
      if (!method.startsWith("Put")) return;
      if (isHolding) {
        late = deliver;
        return { code: "UNAVAILABLE", message: "held up" };
      }
      // A conditional save does harm before the next run's first, and an unconditional one after its last.
      if (onConflict === "error") await arrive();
    });
    const [checkpointer, config] = [newSaver({ onConflict, timeout: 1_500 }, gateway.address), newThread()];
    const { graph } = chain({ reply: null }, { checkpointer });
    await graph.invoke({ log: ["first"] }, config);
    isHolding = true;
    await expect(graph.invoke({ log: ["lost"] }, config)).rejects.toThrow(OutcomeUnknownError);
    isHolding = false;
    await graph.invoke({ log: ["next"] }, config);
    await arrive();
    expect((await graph.getState(config)).values.log).toEqual(["first", "reply", "next", "reply"]);
  },
);

describe.each(["async", "sync", "exit"])("with durability %s", (durability) => {
  function setUp() {
    const [saver, config, entered, finish] = [newSaver(), { ...newThread(), durability }, gate(), gate()];
    const slow = ({ ticket }) => ticket === "stopped" && (entered.open() || finish);
    return { saver, config, entered, finish, ...chain({ a: null, slow, b: null }, { checkpointer: saver }) };
  }

  test("a cancelled run keeps its finished steps, and an edit that follows stays the head", async () => {
    const [{ graph, config, entered, finish }, controller] = [setUp(), new AbortController()];
    const run = graph.invoke({ ticket: "stopped" }, { ...config, signal: controller.signal });
    await entered;
    controller.abort();
    await expect(run).rejects.toThrow("abort");
    await graph.updateState(config, { ticket: "edited" }, "b");
    finish.open();
    await sleep(50);
    expect((await graph.getState(config)).values).toMatchObject({ ticket: "edited", log: ["a"] });
  });

  test("a run that is still going gives way to a newer one, and is told why", async () => {
    const { graph, config, entered, finish, ran } = setUp();
    const left = graph.stream({ ticket: "stopped" }, config).then(collect);
    await entered;
    const answer = await graph.invoke({ ticket: "next" }, config);
    finish.open();
    const error = await left.catch((error) => error);
    expect(error).toBeInstanceOf(ConflictError);
    expect(error.message).toMatch(new RegExp(`${idOf(config)}.*newer run.*Let one run end`));
    expect(ran.filter((name) => name === "b")).toHaveLength(1);
    expect((await graph.getState(config)).values).toEqual(answer);
  });
});
