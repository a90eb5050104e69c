/** The graphs of benchmarks/workloads.py, for LangGraph.js. */
import { createHash, randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Annotation, END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";

const [QUESTION_BYTES, RESULT_BYTES, ANSWER_BYTES] = [300, 2000, 900];

/** Numbers from 0 up to 1, the same for the same seed. */
function randomFrom(seed) {
  let state = createHash("sha256").update(seed).digest().readUInt32BE();
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

function vocabulary(size) {
  const [random, letters] = [randomFrom("vocabulary"), "eeettaaooiinnsshhrdlcumwfgypb"];
  const letter = () => letters[Math.floor(random() * letters.length)];
  return Array.from({ length: size }, () => Array.from({ length: 2 + Math.floor(random() * 8) }, letter).join(""));
}

const VOCABULARY = vocabulary(20_000);

/** Made-up words at about Zipf's frequencies, so that it compresses like prose and no better. */
function text(seed, length) {
  const random = randomFrom(seed);
  const word = () => VOCABULARY[Math.floor(VOCABULARY.length ** random()) - 1];
  const words = Array.from({ length: length / 4 }, word);
  return words.join(" ").slice(0, length);
}

export function question(threadId, turn) {
  return { messages: [new HumanMessage(text(`${threadId} ${turn}`, QUESTION_BYTES))] };
}

function reply({ type, id, content }) {
  if (type === "tool") return new AIMessage(text(content.slice(0, 200), ANSWER_BYTES));
  const search = { id: `call-${id}`, name: "search", args: { query: content.slice(0, 60) }, type: "tool_call" };
  return new AIMessage({ content: "", tool_calls: [search] });
}

function result({ tool_calls: [{ id, args }] }) {
  return new ToolMessage({ content: text(args.query, RESULT_BYTES), tool_call_id: id });
}

/** The messages that so many turns of `chatAgent` leave. */
export function pastTurns(threadId, turns) {
  const messages = Array.from({ length: turns }, (_, turn) => {
    const asked = Object.assign(question(threadId, turn).messages[0], { id: randomUUID() });
    const call = reply(asked);
    const found = result(call);
    return [asked, call, found, reply(found)];
  });
  return { messages: messages.flat() };
}

/** A turn is a question, a tool call, its result and an answer: 3.2 kB in five checkpoints. */
export function chatAgent(checkpointer, { modelMs, toolMs } = {}) {
  const node = (answer, milliseconds) => (state) => {
    const update = { messages: [answer(state.messages.at(-1))] };
    return milliseconds ? setTimeout(milliseconds, update) : update;
  };
  return new StateGraph(MessagesAnnotation)
    .addNode({ model: node(reply, modelMs), tool: node(result, toolMs) })
    .addEdge(START, "model")
    .addEdge("tool", "model")
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls.length ? "tool" : END))
    .compile({ checkpointer });
}

/** A state of one number, which each step raises by one. */
export function counter(checkpointer, steps) {
  return new StateGraph(Annotation.Root({ count: Annotation({ reducer: (sum, one) => sum + one, default: () => 0 }) }))
    .addNode("addOne", () => ({ count: 1 }))
    .addEdge(START, "addOne")
    .addConditionalEdges("addOne", ({ count }) => (count >= steps ? END : "addOne"))
    .compile({ checkpointer });
}
