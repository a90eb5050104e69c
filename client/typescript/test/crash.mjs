/** Runs a graph and is killed in it: `crash.mjs ADDRESS THREAD paused`, or `before|after|recorded REFUND_URL`. */
import { RemoteSaver } from "checkpointd/langgraph";
import { approval, refunding } from "./graphs.js";

const [address, thread, moment, url] = process.argv.slice(2);
const saver = new RemoteSaver(address);
const reach = (now) => now === moment && process.kill(process.pid, "SIGKILL");
const { graph } = url ? refunding(saver, url, reach) : approval(saver);
await graph.invoke({ ticket: "ticket-42" }, { configurable: { thread_id: thread } });
reach("paused");
