import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { RunnableLambda } from "@langchain/core/runnables";
import { Command, interrupt, RunControl } from "@langchain/langgraph";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { CheckpointdError, ConflictError } from "../dist/index.js";
import { collect, gate, newGateway, newSaver, newThread, pathOf, sized, watchWarnings } from "./fixtures.js";
import { chain, payment } from "./graphs.js";
import { WRAPPERS } from "./programs.js";

const PAUSES = ["breakpoint", "interrupt"];

/** Returns what a page knows of a new thread whose payment waits. */
async function waiting(saver, pause) {
  const [{ graph }, config] = [payment(saver, pause, expect.unreachable), newThread()];
  await graph.invoke({ ticket: "" }, config);
  const shown = (await graph.getState(config)).config;
  return { config, shown, revision: saver.revision(shown) };
}

/** Starts an approval, and returns once its node is running. */
async function paying(saver, pause, config) {
  const [entered, finish] = [gate(), gate()];
  const done = payment(saver, pause, () => entered.open() || finish).approve(config);
  await Promise.race([entered, done]);
  return () => finish.open() || done;
}

async function approver() {
  const child = fork(pathOf("approver.mjs"), [inject("address")], { execArgv: [] });
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child, "message");
  return child;
}

test("of 8 processes that approve one page, exactly one pays", { timeout: 900_000 }, async () => {
  const [saver, children] = [newSaver(), await Promise.all(Array.from({ length: 8 }, approver))];
  for (let round = 0; round < sized(8, 100); round++) {
    const pause = PAUSES[round % 2];
    const { shown, revision } = await waiting(saver, pause);
    let payments = 0;
    const approvals = children.map((child, index) => {
      const answered = gate();
      child
        .removeAllListeners("message")
        .on("message", ({ outcome }) => (outcome ? answered.open(outcome) : payments++));
      // Half of the callers give only the checkpoint's id.
      child.send({ pause, shown, revision: index % 2 ? revision : undefined, takesMs: (round % 3) * 20 });
      return answered;
    });
    expect((await Promise.all(approvals)).sort()).toEqual([...Array(7).fill("ConflictError"), "paid"]);
    expect(payments).toBe(1);
  }
});

test("a claim lasts while its node runs, and ends within 10 seconds of its process", async () => {
  const [saver, children] = [newSaver(), await Promise.all([approver(), approver()])];
  const pages = [];
  for (const child of children) {
    pages.push(await waiting(saver, "breakpoint"));
    child.send({ pause: "breakpoint", shown: pages.at(-1).shown, takesMs: 120_000 });
    await once(child, "message");
  }
  const { approve } = payment(saver, "breakpoint", () => {});
  const [living, dead] = pages.map(({ shown }) => saver.expect(shown));
  children[1].kill("SIGKILL");
  await expect(approve(dead)).rejects.toThrow(ConflictError);
  await sleep(9_000);
  expect((await approve(dead)).log).toEqual(["pay"]);
  await expect(approve(living)).rejects.toThrow(ConflictError);
});

describe.each(PAUSES)("while an approval at a %s runs", (pause) => {
  test.each(["async", "sync", "exit"])("with durability %s, one who reads afresh is refused", async (durability) => {
    const [saver, other] = [newSaver(), newSaver()];
    const { config, shown } = await waiting(saver, pause);
    const finish = await paying(saver, pause, { ...saver.expect(shown), durability });
    for (const second of [saver, other]) {
      const { graph, approve } = payment(second, pause, expect.unreachable);
      const fresh = second.expect((await graph.getState(config)).config);
      await expect(approve(fresh)).rejects.toThrow(ConflictError);
      await expect(graph.updateState(fresh, { ticket: "edited" })).rejects.toThrow(ConflictError);
    }
    expect(await finish()).toMatchObject({ ticket: "", log: ["pay"] });
  });
});

test("a claim outlasts the first steps of its run, and those of a subgraph", async () => {
  const [saver, other, config, entered, finish] = [newSaver(), newSaver(), newThread(), gate(), gate()];
  const build = (checkpointer, pay) =>
    chain({ a: null, inner: chain({ x: null }).graph, pay }, { checkpointer, interruptBefore: ["a"] }).graph;
  const [first, second] = [build(saver, () => entered.open() || finish), build(other, expect.unreachable)];
  await first.invoke({}, config);
  const done = first.invoke(null, { ...saver.expect((await first.getState(config)).config), durability: "sync" });
  await entered;
  await sleep(100);
  await expect(second.invoke(null, other.expect((await second.getState(config)).config))).rejects.toThrow(
    ConflictError,
  );
  finish.open();
  expect((await done).log.at(-1)).toBe("pay");
});

describe.each(["async", "exit"])("with durability %s, the next caller gets through after a run that", (durability) => {
  const ENDINGS = {
    finishes: {},
    "asks a question": { b: () => interrupt("?") },
    "stops at a breakpoint": { options: { interruptBefore: ["b"] } },
    fails: { b: () => Promise.reject(new Error("failed")) },
    "runs out of steps": { options: { recursionLimit: 1 } },
    "is drained": { a: ({ control }) => control.requestDrain() },
    "is cancelled": { a: ({ abort }) => abort.abort() },
    "has bad input": { input: new Command({}) },
  };

  test.for(Object.entries(ENDINGS))("%s", async ([, { a, b, options, input = null }]) => {
    const [saver, other, config] = [newSaver(), newSaver(), newThread()];
    const handles = { control: new RunControl(), abort: new AbortController() };
    const { graph } = chain({ a: () => a?.(handles), b, c: null }, { checkpointer: saver });
    await graph.invoke({}, { ...config, interruptBefore: ["a"] });
    const shown = saver.expect((await graph.getState(config)).config);
    const { control, abort } = handles;
    await graph.invoke(input, { ...shown, durability, control, signal: abort.signal, ...options }).catch(() => {});
    // A cancelled call rejects before its last saves have been handed over.
    await graph.getState(config);
    const next = chain({ a: null, b: null, c: null }, { checkpointer: other }).graph;
    const result = await next.invoke({ ticket: "next" }, other.expect((await next.getState(config)).config));
    expect(result.ticket).toBe("next");
  });
});

test("closing a saver gives its claims back", async () => {
  const [saver, other] = [newSaver(), newSaver()];
  const { shown } = await waiting(saver, "breakpoint");
  const finish = await paying(saver, "breakpoint", saver.expect(shown));
  await saver.close();
  expect((await payment(other, "breakpoint", () => {}).approve(other.expect(shown))).log).toEqual(["pay"]);
  await expect(finish()).rejects.toThrow("closed");
});

test("a read with an expectation claims nothing, in a node or before the run", async () => {
  const saver = newSaver();
  const { shown } = await waiting(saver, "interrupt");
  const { graph, approve } = payment(saver, "interrupt", (own) => graph.getState(own));
  const expecting = saver.expect(shown);
  await graph.getState(expecting);
  expect((await approve(expecting)).log).toEqual(["pay"]);
});

test("a graph that is streamed in a sequence is claimed too, and a warning says for how long", async () => {
  const [saver, warnings, entered, finish] = [newSaver(), watchWarnings(), gate(), gate()];
  const { shown } = await waiting(saver, "interrupt");
  const { graph } = payment(saver, "interrupt", () => entered.open() || finish);
  const sequence = RunnableLambda.from((resume) => new Command({ resume })).pipe(graph);
  const done = sequence.stream(true, saver.expect(shown)).then(collect);
  await entered;
  const ids = saver.expect(structuredClone(shown));
  await expect(payment(saver, "interrupt", expect.unreachable).approve(ids)).rejects.toThrow(ConflictError);
  finish.open();
  await done;
  expect(warnings).toEqual([expect.stringContaining("at most 8 seconds")]);
});

test("behind a wrapper, an edit that has begun to save is not mixed up with the next of its page", async () => {
  const [saver, hasWritten, goOn] = [newSaver(), gate(), gate()];
  const { config, shown } = await waiting(saver, "breakpoint");
  const hidden = () => WRAPPERS["waits for a rate limiter"](saver);
  const [slow, page] = [hidden(), saver.expect({ ...shown })];
  slow.put = async (...given) => {
    hasWritten.open();
    await goOn;
    return saver.put(...given);
  };
  const first = payment(slow, "breakpoint").graph.updateState(page, { ticket: "first" });
  await hasWritten;
  const { graph } = payment(hidden(), "breakpoint");
  await expect(graph.updateState(page, { ticket: "second" })).rejects.toThrow(ConflictError);
  goOn.open();
  await first;
  expect((await graph.getState(config)).values.ticket).toBe("first");
});

describe.for(Object.entries(WRAPPERS).filter(([name]) => name !== "passes only the ids"))(
  "behind a wrapper that %s",
  ([, wrap]) => {
    test("one of two approvals pays, and a stale one is refused", async () => {
      const [saver, other] = [newSaver(), newSaver()];
      const { shown } = await waiting(saver, "breakpoint");
      const finish = await paying(wrap(saver), "breakpoint", saver.expect(shown));
      const { approve } = payment(wrap(other), "breakpoint", expect.unreachable);
      await expect(approve(other.expect(shown))).rejects.toThrow(ConflictError);
      expect((await finish()).log).toEqual(["pay"]);
      await expect(approve(other.expect(shown))).rejects.toThrow(ConflictError);
    });

    test("approvals follow one another, also through a subgraph", async () => {
      const [saver, config] = [newSaver(), newThread()];
      const ask = () => ({ messages: [interrupt("?")] });
      const { graph } = chain({ ask, inner: chain({ x: null, ask }).graph, last: ask }, { checkpointer: wrap(saver) });
      let result = await graph.invoke({}, config);
      for (const resume of ["1", "2", "3"]) {
        result = await graph.invoke(new Command({ resume }), saver.expect((await graph.getState(config)).config));
      }
      expect(new Set(result.messages)).toEqual(new Set(["1", "2", "3"]));
    });

    test("one of two edits of a page is stored", { repeats: 10 }, async () => {
      const saver = newSaver();
      const { config, shown } = await waiting(saver, "breakpoint");
      const [{ graph }, page] = [payment(wrap(saver), "breakpoint"), saver.expect(shown)];
      const outcomes = await Promise.allSettled(["x", "y"].map((ticket) => graph.updateState(page, { ticket })));
      expect(outcomes.flatMap((outcome) => outcome.reason ?? [])).toEqual([expect.any(CheckpointdError)]);
      const edits = (await collect(graph.getStateHistory(config))).filter((one) => one.metadata.source === "update");
      expect(edits).toHaveLength(1);
    });
  },
);

test("on a server without claims, one warning says so, and a stale approval is still refused", async () => {
  const { address } = await newGateway((method) => method.endsWith("Claim") && { code: "UNIMPLEMENTED", message: "" });
  const [saver, warnings] = [newSaver({}, address), watchWarnings()];
  for (const pause of PAUSES) {
    const [{ shown }, { approve }] = [await waiting(saver, pause), payment(saver, pause, () => {})];
    expect((await approve(saver.expect(shown))).log).toEqual(["pay"]);
    await expect(approve(saver.expect(shown))).rejects.toThrow(ConflictError);
  }
  expect(warnings).toEqual([expect.stringContaining("Upgrade the server")]);
});
