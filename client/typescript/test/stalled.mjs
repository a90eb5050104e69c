/** Runs 600 steps while its server is stopped, and prints the megabytes that they took: `stalled.mjs ADDRESS PID`. */
import { randomBytes, randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { RemoteSaver } from "checkpointd/langgraph";
import { looping, State } from "./graphs.js";

const [address, pid] = process.argv.slice(2);
let before;

function megabytes() {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / 1e6;
}

async function step({ log }) {
  await nextTurn();
  if (log.length === 5) {
    before = megabytes();
    process.kill(pid, "SIGSTOP");
  } else if (log.length === 599) {
    console.log(megabytes() - before);
    process.kill(pid, "SIGCONT");
  }
  return { log: [{ page: randomBytes(2_000).toString("hex") }] };
}

const graph = looping(State, new RemoteSaver(address), step, ({ log }) => log.length < 600);
await graph.invoke({}, { configurable: { thread_id: randomUUID() } });
