/** Runs the approval graph in LangGraph.js: `driver.mjs ADDRESS THREAD start|resume|read`. */
import { RemoteSaver } from "checkpointd/langgraph";
import { approval } from "./graphs.js";

const ROLES = { human: "user", ai: "assistant" };

const plain = (message) => ({
  role: ROLES[message.type] ?? message.type,
  content: message.content,
  tool_calls: (message.tool_calls ?? []).map(({ id, name, args }) => ({ id, name, args })),
  tool_call_id: message.tool_call_id ?? null,
});

const describe = ({ values, next }) => ({ values: { ...values, messages: values.messages?.map(plain) }, next });

const [address, thread, command] = process.argv.slice(2);
const config = { configurable: { thread_id: thread } };
const { graph, ran } = approval(new RemoteSaver(address));
for (const input of { start: [{ ticket: "ticket-42" }], resume: [null], read: [] }[command]) {
  await graph.invoke(input, config);
}
const history = [];
for await (const snapshot of graph.getStateHistory(config)) {
  history.push({ id: snapshot.config.configurable.checkpoint_id, ...describe(snapshot) });
}
console.log(JSON.stringify({ ran, ...describe(await graph.getState(config)), history }));
