/** The worker of tests/runs: `worker.mjs ADDRESS TIMEOUT_SECONDS`. tests/runs/workers.py describes its protocol. */
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Annotation, Command, DeltaChannel, END, interrupt, START, StateGraph } from "@langchain/langgraph";
import { RemoteSaver } from "checkpointd/langgraph";
import { appending } from "./graphs.js";

const [address, timeout] = process.argv.slice(2);
const message = { turn: Annotation(), delay: Annotation() };
const State = Annotation.Root({
  ...message,
  is_order: Annotation(),
  log: new DeltaChannel((log, writes) => [...log, ...writes.flat()], { snapshotFrequency: 25 }),
  copy: appending(),
});

// A payment must be on record even if the process is killed just after it.
const say = (line) => writeSync(1, `${JSON.stringify(line)}\n`);
const entry = (turn, stage) => ({ log: [`${turn}:${stage}`], copy: [`${turn}:${stage}`] });
const logs = ({ log = [], copy = [] }) => ({ log, copy });
const node = (stage) => [stage, ({ turn, delay }) => sleep(delay, entry(turn, stage))];

function build(keepLast) {
  const saver = new RemoteSaver(address, { timeout: `${timeout}s`, keepLast: keepLast || undefined });
  async function pay({ turn, delay }, config) {
    interrupt("Pay?");
    const id = config.configurable.call;
    say({ id, event: "entered" });
    const bank = (event) => (key) => {
      say({ id, event, key });
      return sleep(delay, key);
    };
    await saver.once(config, turn, bank("paid"), { onUnknown: bank("asked") });
    return entry(turn, "pay");
  }
  const research = new StateGraph({ state: State, input: Annotation.Root(message) })
    .addSequence([node("search"), node("read")])
    .addEdge(START, "search")
    .compile();
  return new StateGraph(State)
    .addSequence([node("plan"), ["research", research], node("reply")])
    .addNode("pay", pay)
    .addEdge(START, "plan")
    .addConditionalEdges("reply", (state) => (state.is_order ? "pay" : END))
    .compile({ checkpointer: saver });
}

/** Each style is a way in which programs stop a run: by a signal, or by leaving its stream. */
async function run(graph, input, config, { durability, style, stop_after: stopAfter }) {
  const signal = stopAfter === undefined ? undefined : AbortSignal.timeout(stopAfter);
  if (style % 2) {
    try {
      return logs(await graph.invoke(input, { ...config, durability, signal }));
    } catch (error) {
      if (signal?.aborted && (error === signal.reason || /abort/i.test(error.message))) return { outcome: "Stopped" };
      throw error;
    }
  }
  let last;
  for await (const state of await graph.stream(input, { ...config, durability, streamMode: "values" })) {
    if (signal?.aborted) return { outcome: "Stopped" };
    if (state.log) last = state;
  }
  return logs(last);
}

const graphs = {};

async function answer(request) {
  graphs[request.saver] ??= build(request.keep_last);
  const graph = graphs[request.saver];
  const saver = graph.checkpointer;
  const config = { configurable: { thread_id: request.thread, call: request.id } };
  switch (request.kind) {
    case "show": {
      const shown = await graph.getState(config);
      const checkpoint = shown.config.configurable.checkpoint_id;
      const waits = shown.next.includes("pay") && shown.tasks.some((task) => task.interrupts.length > 0);
      const revision = checkpoint && saver.revision(shown.config);
      return { ...logs(shown.values), checkpoint, revision, next: shown.next, waits };
    }
    case "fork":
      await saver.fork(config, request.target, { scope: request.scope });
      return {};
    case "turn": {
      const { turn, delay, is_order } = request;
      return run(graph, { turn, delay, is_order, ...entry(turn, "ask") }, config, request);
    }
    case "approve": {
      config.configurable.checkpoint_id = request.checkpoint;
      return run(graph, new Command({ resume: true }), saver.expect(config, { revision: request.revision }), request);
    }
    default:
      return run(graph, null, config, request);
  }
}

say({ event: "ready" });
for await (const line of createInterface(process.stdin)) {
  const request = JSON.parse(line);
  answer(request)
    .catch((error) => ({ outcome: error.name, message: error.message }))
    .then((reply) => say({ id: request.id, outcome: "OK", ...reply }));
}
