import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, interrupt, RunControl, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { ConflictError, LeaseHeldError } from "../dist/index.js";
import { barrier, collect, gate, idOf, newSaver, newThread, node } from "./fixtures.js";
import { approval, chain, refunding, State } from "./graphs.js";

/** Makes the next two loads end together, so that both runs start from one revision. */
function startTogether(saver) {
  const [load, together] = [saver.getTuple.bind(saver), barrier(2)];
  saver.getTuple = (config) => load(config).finally(together);
}

async function race(...runs) {
  const outcomes = await Promise.allSettled(runs);
  const errors = outcomes.flatMap((outcome) => outcome.reason ?? []);
  expect(errors).toEqual([expect.any(ConflictError)]);
  return { error: errors[0], state: outcomes.find((outcome) => outcome.value).value };
}

describe.each(["async", "sync", "exit"])("with durability %s", (durability) => {
  test("of two runs that start together, one is refused and leaves no trace", async () => {
    // One RunControl can serve a whole process, so it must not be what tells runs apart.
    const [saver, config] = [newSaver(), { ...newThread(), durability, control: new RunControl() }];
    const inner = chain({ inside: ({ ticket }) => ({ messages: [ticket] }) }).graph;
    const builder = new StateGraph(State).addNode("left", (state) => inner.invoke(state).then(() => ({})));
    const graph = builder
      .addNode("right", inner)
      .addEdge(START, "left")
      .addEdge(START, "right")
      .compile({ checkpointer: saver });
    startTogether(saver);
    const { error, state } = await race(
      graph.invoke({ ticket: "ticket-a" }, config),
      graph.invoke({ ticket: "ticket-b" }, config),
    );
    expect(error.message).toContain("Nothing of it was stored");
    const stored = JSON.stringify(await collect(saver.list(config)));
    expect(new Set(stored.match(/ticket-./g))).toEqual(new Set([state.ticket]));
  });

  test("of two different answers, one counts", async () => {
    const [saver, config] = [newSaver(), { ...newThread(), durability }];
    const { graph } = chain(
      { ask: () => ({ messages: [interrupt("first"), interrupt("second")] }) },
      { checkpointer: saver },
    );
    await graph.invoke({ ticket: "" }, config);
    startTogether(saver);
    const answer = (resume) => graph.invoke(new Command({ resume }), config).then(() => resume);
    const { state: winner } = await race(answer("yes"), answer("no"));
    expect((await graph.invoke(new Command({ resume: "done" }), config)).messages).toEqual([winner, "done"]);
  });

  test("a run can be resumed straight from its stream's interrupt", async () => {
    const config = { ...newThread(), durability: durability === "exit" ? "async" : durability };
    const { graph } = chain(
      { a: null, b: null, ask: () => ({ ticket: interrupt("?") }) },
      { checkpointer: newSaver() },
    );
    let state;
    for await (const chunk of await graph.stream({ ticket: "" }, config)) {
      if (chunk.__interrupt__) state = await graph.invoke(new Command({ resume: "yes" }), { ...config, durability });
    }
    expect(state).toMatchObject({ ticket: "yes", log: ["a", "b", "ask"] });
  });
});

test("a run that is overtaken rejects and stops early, while the other ends and the process lives", async () => {
  const [saver, config, entered, overtaken] = [newSaver(), newThread(), gate(), gate()];
  const slow = async ({ ticket }) => {
    if (ticket !== "slow") return;
    entered.open();
    await overtaken;
  };
  const settle = () =>
    saver
      .getTuple(newThread())
      .then(() => collect(saver.list(config, { limit: 1 })))
      .then(() => {});
  const { graph, ran } = chain({ slow, settle, last: null }, { checkpointer: saver });
  const first = graph.invoke({ ticket: "slow" }, config);
  await entered;
  await graph.invoke({ ticket: "fast" }, config);
  overtaken.open();
  await expect(first).rejects.toThrow("earlier steps are kept");
  expect(ran.filter((name) => name === "last")).toEqual(["last"]);
  expect((await graph.getState(config)).values.ticket).toBe("fast");
});

test("reading, or running another graph, from inside a run is no conflict", async () => {
  const [saver, config, side] = [newSaver(), newThread(), newThread()];
  const other = chain({ other: null }, { checkpointer: saver }).graph;
  const look = async (_, own) => {
    await graph.getState(config);
    await graph.getState({ ...own, configurable: config.configurable });
    await Promise.all([other.invoke({}, side), other.invoke({}, newThread())]);
    await saver.client.put(idOf(side), {});
    await other.invoke({}, side);
  };
  const { graph } = chain({ a: look, sub: chain({ inner: null }).graph, b: look }, { checkpointer: saver });
  for await (const _ of await graph.stream({ ticket: "" }, config)) await graph.getState(config);
  expect((await graph.getState(config)).values.log.at(-1)).toBe("b");
});

test("two savers take turns", async () => {
  const [a, b] = [newSaver(), newSaver()].map((checkpointer) => chain({ step: null }, { checkpointer }).graph);
  const config = newThread();
  for (const [turn, graph] of [a, b, a].entries()) await graph.invoke({ messages: [String(turn).repeat(300)] }, config);
  expect((await b.getState(config)).values.messages.map((text) => text[0])).toEqual(["0", "1", "2"]);
});

test("of two overlapping edits, one is refused", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph } = approval(saver);
  await graph.invoke({ ticket: "" }, config);
  startTogether(saver);
  await race(graph.updateState(config, { log: ["x"] }), graph.updateState(config, { log: ["y"] }));
  expect((await graph.getState(config)).values.log).toHaveLength(2);
});

test('onConflict "branch" keeps both runs', async () => {
  const [saver, config] = [newSaver({ onConflict: "branch" }), newThread()];
  const { graph } = chain({ a: null }, { checkpointer: saver });
  startTogether(saver);
  await Promise.all(["x", "y"].map((ticket) => graph.invoke({ ticket }, config)));
  const ends = (await collect(graph.getStateHistory(config))).filter((snapshot) => !snapshot.next.length);
  expect(ends.map((snapshot) => snapshot.values.ticket).sort()).toEqual(["x", "y"]);
});

test("a thread that is deleted under a run stays deleted, and its id can be used again", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const erase = async ({ ticket }) => void (ticket && (await saver.deleteThread(idOf(config))));
  const { graph } = chain({ erase }, { checkpointer: saver });
  await expect(graph.invoke({ ticket: "erase" }, config)).rejects.toThrow(ConflictError);
  expect(await saver.getTuple(config)).toBeUndefined();
  expect((await graph.invoke({ ticket: "" }, config)).log).toEqual(["erase"]);
});

test("Approve on a stale page is refused before any node runs", async () => {
  const [saver, config] = [newSaver(), newThread()];
  const { graph, ran } = approval(saver);
  await graph.invoke({ ticket: "tomorrow" }, config);
  const shown = await graph.getState(config);
  await graph.updateState(config, { ticket: "friday" });
  const { revision } = await saver.client.getThread(idOf(config));
  await expect(graph.invoke(null, saver.expect(shown.config))).rejects.toMatchObject({
    name: "ConflictError",
    revision,
  });
  expect(ran).toEqual(["prepare"]);
  const fresh = await graph.getState(config);
  expect((await graph.invoke(null, saver.expect(fresh.config))).ticket).toBe("friday");
});

test("an answer to one question is refused once the same node has moved on to the next", async () => {
  const [saver, config] = [newSaver({ onConflict: "branch" }), newThread()];
  const ask = () => ({ messages: [interrupt("refund 5?"), interrupt("refund 500?")] });
  const { graph, ran } = chain({ ask }, { checkpointer: saver });
  await graph.invoke({ ticket: "" }, config);
  const shown = (await graph.getState(config)).config;
  const [sentBack, revision] = [structuredClone(shown), saver.revision(shown)];
  const approve = (...page) => graph.invoke(new Command({ resume: "yes" }), saver.expect(...page));
  await approve(sentBack, { revision });
  await expect(approve(sentBack, { revision })).rejects.toThrow(ConflictError);
  await expect(approve(shown)).rejects.toThrow(ConflictError);
  expect(ran).toHaveLength(2);
});

test("under a lease, another run in the same process is refused before any node runs", async () => {
  const [saver, config, held, done] = [newSaver(), newThread(), gate(), gate()];
  const { graph, ran } = chain({ a: null }, { checkpointer: saver });
  const first = saver.lease(config, async () => {
    held.open();
    await done;
    return graph.invoke({ ticket: "first" }, config);
  });
  await held;
  await expect(graph.invoke({ ticket: "second" }, config)).rejects.toThrow(LeaseHeldError);
  await expect(graph.updateState(config, { ticket: "second" })).rejects.toThrow(LeaseHeldError);
  expect(ran).toEqual([]);
  const waiting = saver.lease(config, () => graph.invoke({ ticket: "third" }, config), { wait: "2m" });
  await sleep(50);
  done.open();
  await first;
  expect(await waiting).toMatchObject({ ticket: "third", log: ["a", "a"] });
});

describe("a refund is sent once", () => {
  async function refundService() {
    const refunds = [];
    const server = createServer((request, response) => {
      if (request.method === "POST") refunds.push(request.url);
      response.setHeader("connection", "close").end(refunds.includes(request.url) ? "refunded" : "");
    }).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await vi.waitUntil(() => server.listening);
    return { refunds, url: `http://127.0.0.1:${server.address().port}` };
  }

  test.each(["before", "after", "recorded"])("when the process is killed at the moment %s", async (moment) => {
    const [{ refunds, url }, config] = [await refundService(), newThread()];
    const crashed = node("crash.mjs", inject("address"), idOf(config), moment, url);
    await expect(crashed).rejects.toMatchObject({ signal: "SIGKILL" });
    expect((await refunding(newSaver(), url).graph.invoke(null, config)).messages).toEqual(["refunded"]);
    expect(refunds).toHaveLength(1);
  });

  test("when two people approve at once", async () => {
    const [{ refunds, url }, config] = [await refundService(), newThread()];
    const approvers = [newSaver(), newSaver()].map((saver) => {
      const { graph } = refunding(saver, url, undefined, { interruptBefore: ["refund"] });
      return { graph, approve: () => saver.lease(config, () => graph.invoke(null, config), { wait: "2m" }) };
    });
    await approvers[0].graph.invoke({ ticket: "ticket-42" }, config);
    const states = await Promise.all(approvers.map(({ approve }) => approve()));
    expect(states.map((state) => state.messages)).toEqual([["refunded"], ["refunded"]]);
    expect(refunds).toHaveLength(1);
  });
});
