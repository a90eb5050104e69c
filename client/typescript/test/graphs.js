import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Annotation, Command, DeltaChannel, END, interrupt, START, StateGraph } from "@langchain/langgraph";

export const appending = () => Annotation({ reducer: (left, right) => left.concat(right), default: () => [] });

export const State = Annotation.Root({ ticket: Annotation(), log: appending(), messages: appending() });

export const delta = (snapshotFrequency) =>
  new DeltaChannel((state, writes) => [...state, ...writes.flat()], { snapshotFrequency });

export const DeltaState = Annotation.Root({ ticket: Annotation(), log: delta(), messages: delta(5) });

/**
 * Nodes that run one after another. Each appends its name to `log` and to `ran`, and adds what its function returns.
 * A compiled graph in place of a function is a subgraph.
 */
export function chain(nodes, options, { state = State, ran = [] } = {}) {
  const builder = new StateGraph(state);
  let last = START;
  for (const [name, body] of Object.entries(nodes)) {
    const node = async (...args) => {
      ran.push(name);
      return { log: [name], ...(await body?.(...args)) };
    };
    builder.addNode(name, body?.lg_is_pregel ? body : node).addEdge(last, name);
    last = name;
  }
  return { graph: builder.compile(options), ran };
}

/** One node that runs again for as long as `again` holds. */
export function looping(state, checkpointer, step, again) {
  return new StateGraph(state)
    .addNode("step", step)
    .addEdge(START, "step")
    .addConditionalEdges("step", (values) => (again(values) ? "step" : END))
    .compile({ checkpointer })
    .withConfig({ recursionLimit: 1_000 });
}

/** A payment that waits for approval, at a breakpoint or at `interrupt()`. */
export function payment(checkpointer, pause, effect) {
  const pay = async (_, config) => {
    if (pause === "interrupt") interrupt("pay?");
    await effect(config);
  };
  const { graph } = chain({ pay }, { checkpointer, interruptBefore: pause === "breakpoint" ? ["pay"] : [] });
  const approve = (config) => graph.invoke(pause === "breakpoint" ? null : new Command({ resume: true }), config);
  return { graph, approve };
}

export function approval(checkpointer) {
  const prepare = ({ ticket }) => ({
    messages: [
      new HumanMessage(ticket),
      new AIMessage({ content: "", tool_calls: [{ id: "call-1", name: "lookup", args: { ticket } }] }),
      new ToolMessage({ content: "found", tool_call_id: "call-1", name: "lookup" }),
    ],
  });
  return chain({ prepare, review: null, write: null }, { checkpointer, interruptBefore: ["review"] });
}

/** One node, which asks the service at `url` for a refund. After a crash it first asks whether one was made. */
export function refunding(saver, url, reach = () => {}, options = {}) {
  const send = async (key) => {
    reach("before");
    const answer = await (await fetch(`${url}/${key}`, { method: "POST" })).text();
    reach("after");
    return answer;
  };
  const onUnknown = async (key) => (await (await fetch(`${url}/${key}`)).text()) || send(key);
  const refund = async ({ ticket }, config) => {
    const receipt = await saver.once(config, "refund", send, { args: { ticket }, onUnknown });
    reach("recorded");
    return { messages: [receipt] };
  };
  return chain({ refund }, { checkpointer: saver, ...options });
}
