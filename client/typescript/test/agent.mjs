/** JavaScript's part in tests/steering/test_inbox.py: `agent.mjs ADDRESS THREAD INBOX`. */
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { RemoteSaver } from "checkpointd/langgraph";

const [address, threadId, inbox] = process.argv.slice(2);
const saver = new RemoteSaver(address, { fixedLabels: ["user_id", "inbox"] });

function refund() {
  const { decisions } = interrupt({
    actionRequests: [{ name: "refund", args: { amount: 20 } }],
    reviewConfigs: [{ actionName: "refund", allowedDecisions: ["approve", "edit"] }],
  });
  if (decisions[0].type === "edit") console.log("refunded", decisions[0].editedAction.args.amount);
  return { messages: [new AIMessage("Done")] };
}

const graph = new StateGraph(MessagesAnnotation)
  .addNode("refund", refund)
  .addEdge(START, "refund")
  .compile({ checkpointer: saver });
const user = { configurable: { thread_id: threadId, user_id: "u7", inbox } };
await graph.invoke({ messages: [new HumanMessage("refund")] }, user);

for await (const row of saver.client.watch(threadId)) if (row.answeredAt) break;
const staff = { configurable: { thread_id: threadId, user_id: "staff" } };
for (let attempt = 0; attempt < 2; attempt++) {
  await saver.lease(staff, async () => {
    const [asked] = await saver.client.interrupts(threadId);
    if (asked?.answer) await graph.invoke(new Command({ resume: { [asked.id]: asked.answer.value } }), staff);
  });
}
