import { Command, interrupt } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { HeldError } from "../dist/index.js";
import { Cleanup } from "../dist/langgraph/index.js";
import { collect, idOf, newSaver, newThread } from "./fixtures.js";
import { approval, chain } from "./graphs.js";

function setUp(policy, nodes) {
  const [saver, config] = [newSaver(), newThread()];
  const { graph } = nodes ? chain(nodes, { checkpointer: saver }) : approval(saver);
  const status = async () => (await saver.client.getThread(idOf(config)))?.status;
  return { saver, config, status, graph: graph.withConfig({ callbacks: [new Cleanup(policy)] }) };
}

test("clearing on finish waits for the end of the root graph's run", async () => {
  const sub = chain({ inner: null }).graph.withConfig({ callbacks: [new Cleanup({ onFinish: "clear" })] });
  const ask = () => ({ ticket: interrupt("which?") });
  const { graph, config, status } = setUp({ onFinish: "clear" }, { sub, ask });
  await graph.invoke({ ticket: "" }, config);
  expect(await status()).toBe("interrupted");
  expect((await graph.invoke(new Command({ resume: "this" }), config)).ticket).toBe("this");
  expect(await status()).toBeUndefined();
});

test("clearing on interrupt covers breakpoints, and keeps a finished thread", async () => {
  const paused = setUp({ onInterrupt: "clear" });
  await collect(await paused.graph.stream({ ticket: "" }, paused.config));
  expect(await paused.status()).toBeUndefined();
  const finished = setUp({ onInterrupt: "clear" }, { a: null });
  await finished.graph.invoke({ ticket: "" }, finished.config);
  expect(await finished.status()).toBe("finished");
});

test("a thread on hold outlasts cleanup and erasure, until the hold is lifted", async () => {
  const { saver, graph, config, status } = setUp({ onFinish: "clear" });
  const [client, id] = [saver.client, idOf(config)];
  const labels = { case: id };
  await graph.invoke({ ticket: "" }, config);
  await client.updateThread(id, { labels });
  await client.put(`${id}-free`, {}, { labels });
  expect((await client.hold(id, "case 77")).hold).toMatchObject({ reason: "case 77", createdAt: expect.any(Date) });
  await graph.invoke(new Command({ resume: "this" }), config);
  expect(await status()).toBe("finished");
  await expect(client.delete(id)).rejects.toThrow(HeldError);
  await expect(client.deleteThreads({ labels })).rejects.toThrow(/^1 of the threads stay.* 1 others were erased/);
  expect((await client.liftHold(id)).hold).toBeUndefined();
  expect(await client.deleteThreads({ labels })).toBe(1);
});

test("a run that fails, and an edit, clear nothing", async () => {
  const fail = () => Promise.reject(new Error("failed"));
  const { graph, config, status } = setUp({ onInterrupt: "clear", onFinish: "clear" }, { fail });
  await expect(graph.invoke({ ticket: "" }, config)).rejects.toThrow("failed");
  expect(await status()).toBe("failed");
  await graph.updateState(config, {}, "fail");
  expect(await status()).toBe("finished");
});

test("by default it keeps, and marks a thread at a breakpoint as waiting for a person", async () => {
  const { graph, config, status } = setUp();
  await graph.invoke({ ticket: "" }, config);
  expect(await status()).toBe("interrupted");
  expect((await graph.invoke(null, config)).log).toEqual(["prepare", "review", "write"]);
  expect(await status()).toBe("finished");
});
