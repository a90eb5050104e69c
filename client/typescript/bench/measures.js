/** What is timed, as in benchmarks/measures.py. Each measure checks what it reads back, and gives seconds by name. */
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { chatAgent, counter, pastTurns, question } from "./workloads.js";

const HISTORY = 50;
const WARM_UP = 2;
const SLOW = { modelMs: 50, toolMs: 20 };

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [(performance.now() - start) / 1000, result];
}

function median(numbers) {
  const sorted = numbers.toSorted((left, right) => left - right);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const newConfig = () => ({ configurable: { thread_id: randomUUID() } });
const transcript = ({ messages }) =>
  messages.map((one) => [one.type, one.id, one.content, one.tool_calls, one.tool_call_id]);

async function talk(agent, config, turns) {
  const took = [];
  let [seconds, values] = [];
  for (let turn = 0; turn < turns; turn++) {
    const input = question(config.configurable.thread_id, turn);
    [seconds, values] = await timed(() => agent.invoke(input, config));
    assert.equal(values.messages.length, 4 * (turn + 1));
    took.push(seconds);
  }
  return { took, values };
}

export async function chat(open, turns, readBack) {
  const config = newConfig();
  const { took, values } = await open((saver) => talk(chatAgent(saver), config, turns));
  const figures = {
    "late turn": median(took.slice(-10)),
    "whole chat": took.reduce((sum, seconds) => sum + seconds),
    "early turn": median(took.slice(1, 11)),
  };
  if (!readBack) return figures;
  return open(async (saver) => {
    const agent = chatAgent(saver);
    await agent.getState(newConfig()); // connects
    const [resume, snapshot] = await timed(() => agent.getState(config));
    assert.deepEqual(transcript(snapshot.values), transcript(values));
    const lengths = [];
    const [history] = await timed(async () => {
      for await (const past of agent.getStateHistory(config, { limit: HISTORY })) {
        lengths.push(past.values.messages?.length ?? 0);
      }
    });
    // A turn's first checkpoint holds its input, and no new message.
    const expected = Array.from({ length: 5 * turns }, (_, index) => index - Math.floor(index / 5));
    assert.deepEqual(lengths, expected.reverse().slice(0, HISTORY));
    return { ...figures, "cold resume": resume, "history of 50": history };
  });
}

export function steps(open, count) {
  return open(async (saver) => {
    const [graph, config] = [counter(saver, count), newConfig()];
    await graph.getState(config);
    const options = { ...config, recursionLimit: 2 * count, durability: "sync" };
    const [seconds] = await timed(() => graph.invoke({ count: 0 }, options));
    assert.deepEqual((await graph.getState(config)).values, { count });
    return { "durable step": seconds / count };
  });
}

export function fleet(open, conversations) {
  return open(async (saver) => {
    const agent = chatAgent(saver);
    const all = () => Promise.all(Array.from({ length: conversations }, () => talk(agent, newConfig(), 10)));
    return { fleet: (await timed(all))[0] };
  });
}

/** Opens every saver, and gives them to `work` by name. */
function openAll([first, ...others], work, savers = {}) {
  if (!first) return work(savers);
  const [name, open] = first;
  return open((saver) => openAll(others, work, { ...savers, [name]: saver }));
}

/** As in benchmarks/served.py. The savers take turns, so a slow second of the machine hits them alike. */
export function served(openers, past, isCold, count) {
  return openAll(Object.entries(openers), async (savers) => {
    const threads = Object.entries(savers).map(([name, saver]) => ({ name, saver, config: newConfig(), took: [] }));
    for (const { saver, config } of threads) {
      await chatAgent(saver).updateState(config, pastTurns(config.configurable.thread_id, past), "model");
    }
    for (let turn = past; turn < past + WARM_UP + count; turn++) {
      for (const { name, saver, config, took } of threads) {
        const serve = async (serving) => {
          const [agent, input] = [chatAgent(serving, SLOW), question(config.configurable.thread_id, turn)];
          // Several at once, or the stock saver's pool would open its other connections during the turn.
          await Promise.all(Array.from({ length: 4 }, () => agent.getState(newConfig())));
          const [seconds, values] = await timed(() => agent.invoke(input, config));
          assert.equal(values.messages.length, 4 * (turn + 1));
          took.push(seconds);
        };
        // A new floor would not have the thread.
        await (isCold && name !== "floor" ? openers[name](serve) : serve(saver));
      }
    }
    return Object.fromEntries(threads.map(({ name, took }) => [name, took.slice(WARM_UP)]));
  });
}
