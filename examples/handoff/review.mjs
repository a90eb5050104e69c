// The second leg: JavaScript approves the draft, and the run pauses before it is written.
import { HumanMessage } from "@langchain/core/messages";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { RemoteSaver } from "checkpointd/langgraph";

const State = Annotation.Root({
  ticket: Annotation(),
  messages: Annotation({ reducer: (old, added) => old.concat(added), default: () => [] }),
});

function elsewhere() {
  throw new Error("another language runs this node");
}

const saver = new RemoteSaver();
const graph = new StateGraph(State)
  .addSequence([
    ["prepare", elsewhere],
    ["review", () => ({ messages: [new HumanMessage("Approved.")] })],
    ["write", elsewhere],
  ])
  .addEdge(START, "prepare")
  .compile({ checkpointer: saver, interruptBefore: ["write"] });

const shown = await graph.getState({ configurable: { thread_id: process.argv[2] } });
await graph.invoke(null, saver.expect(shown.config));
console.log("JavaScript approved:", shown.values.messages.at(-1).content);
await saver.close();
