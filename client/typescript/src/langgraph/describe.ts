/** What a graph declares, and whether it still has the nodes at which a thread waits. */
import type { RunnableConfig } from "@langchain/core/runnables";
import { END, GraphCallbackHandler } from "@langchain/langgraph";
import { GraphChangedError, InvalidArgumentError } from "../errors.js";
import type { Fetched, Session } from "../session/session.js";
import { Cleanup } from "./cleanup.js";
import { isNested } from "./internals.js";
import type { Loaded, Loader } from "./load.js";
import { currentLoop } from "./runs.js";
import { isUuid, leadsToNode, nextTasks, START, taskId, within } from "./tasks.js";

const KEY = "__checkpointd_graph";

/** The parts of a compiled graph that are read here. */
interface Compiled {
  config?: RunnableConfig;
  checkpointer?: unknown;
  nodes: Record<string, { subgraphs?: unknown[]; ends?: string[] }>;
  builder?: {
    allEdges: Iterable<[string, string]>;
    branches: Record<string, Record<string, { ends?: Record<string, string> }>>;
  };
}

interface Shape {
  nodes: string[];
  edges: { source: string; target: string; conditional: boolean }[];
}

export interface Description {
  graph: Compiled;
  shape: Shape;
}

const isCompiled = (graph: unknown): graph is Compiled => (graph as { lg_is_pregel?: boolean })?.lg_is_pregel === true;
const subgraphsOf = (graph: Compiled, node: string) =>
  (graph.nodes[node]?.subgraphs ?? []).filter(isCompiled).filter((one) => one.nodes);

/** A conditional edge that names no targets is left out. `getGraph` would draw it as one to every node. */
function shapeOf(graph: Compiled, prefix = ""): Shape {
  const edges = new Map<string, Shape["edges"][number]>();
  const add = (from: string, targets: string[], conditional: boolean) => {
    for (const to of targets) {
      edges.set(JSON.stringify([from, to, conditional]), { source: prefix + from, target: prefix + to, conditional });
    }
  };
  for (const [source, target] of graph.builder?.allEdges ?? []) add(source, [target], false);
  for (const [source, branches] of Object.entries(graph.builder?.branches ?? {})) {
    for (const { ends = {} } of Object.values(branches)) add(source, Object.values(ends), true);
  }
  for (const [source, { ends = [] }] of Object.entries(graph.nodes)) add(source, ends, true);
  const names = [...new Set([START, ...Object.keys(graph.nodes), END])];
  const inner = names.flatMap((name) =>
    subgraphsOf(graph, name)
      .slice(0, 1)
      .map((one) => shapeOf(one, `${prefix}${name}|`)),
  );
  return {
    nodes: [...names.map((name) => prefix + name), ...inner.flatMap((one) => one.nodes)],
    edges: [...edges.values(), ...inner.flatMap((one) => one.edges)],
  };
}

/** A saver is not shown a run's input, and a resume that finds no node saves nothing. Only this event tells of it. */
class ResumeCheck extends GraphCallbackHandler {
  override name = "checkpointd.ResumeCheck";
  override awaitHandlers = true;
  override raiseError = true;

  override handleResume({ checkpointNs }: { checkpointNs: readonly string[] }): void {
    if (!checkpointNs.length) currentLoop()?.refuseIfGraphChanged();
  }
}

/** LangGraph.js does not tell a saver which graph is calling. So a described graph has a mark in its own config. */
export class Descriptions {
  readonly #byMark = new WeakMap<object, Description>();

  constructor(
    private readonly session: Session,
    private readonly loader: Loader,
  ) {}

  add(graph: unknown): void {
    if (!isCompiled(graph) || !graph.nodes) {
      throw new InvalidArgumentError("describe takes a compiled graph. Of an agent, that is agent.graph.");
    }
    const { callbacks = [], configurable } = graph.config ?? {};
    const mark = configurable?.[KEY] ?? {};
    this.#byMark.set(mark, { graph, shape: shapeOf(graph) });
    if (configurable?.[KEY]) return;
    const handlers = [new ResumeCheck(), new Cleanup()];
    graph.config = {
      ...graph.config,
      configurable: { ...configurable, [KEY]: mark },
      callbacks: Array.isArray(callbacks) ? [...callbacks, ...handlers] : callbacks.copy(handlers),
    };
  }

  /** A graph that a node calls inherits the mark, which is not about that graph. */
  of(config: RunnableConfig): Description | undefined {
    return isNested(config) ? undefined : this.#byMark.get(config.configurable?.[KEY]);
  }

  /** It looks into the subgraphs that wait too, because by the time they load, the run has written its resume. */
  async changeIn(graph: Compiled, found: Fetched, { tuple }: Loaded): Promise<GraphChangedError | undefined> {
    const { thread_id: threadId, checkpoint_ns: namespace } = tuple.config.configurable ?? {};
    const { id, next, writes } = found.checkpoint;
    // A command has sent the run elsewhere.
    if (writes.some((task) => task.writes.some(({ amends, key }) => amends && leadsToNode(key)))) return undefined;
    const lacking = next.filter((name) => !Object.hasOwn(graph.nodes, name) && !name.startsWith("__"));
    if (lacking.length) return changed(threadId, namespace, lacking, graph);
    const step = { checkpointId: id, number: (tuple.metadata?.step ?? 0) + 1, channels: [] };
    for (const task of isUuid(id) ? nextTasks(tuple.checkpoint) : []) {
      const [subgraph, another] = subgraphsOf(graph, task.name);
      // Of a node that calls several subgraphs, nothing tells which one a namespace belongs to.
      if (!subgraph || another) continue;
      const ofTask = within(namespace, `${task.name}:${taskId(task, step, namespace)}`);
      const inner = subgraph.checkpointer === true ? withoutIds(ofTask) : ofTask;
      const stored = await this.loader.namespaces.resolve(threadId, inner);
      const waiting = (await this.session.get(threadId, { namespace: stored })).found;
      if (waiting?.checkpoint.owner?.checkpointId !== id) continue;
      const change = await this.changeIn(subgraph, waiting, await this.loader.load(threadId, inner, waiting));
      if (change) return change;
    }
    return undefined;
  }
}

const withoutIds = (namespace: string) => namespace.replace(/:[^|]*/g, "");

function changed(threadId: string, namespace: string, lacking: string[], graph: Compiled): GraphChangedError {
  const where = namespace ? `the subgraph ${withoutIds(namespace)}` : "this graph";
  const has = Object.keys(graph.nodes).filter((name) => name !== START);
  return new GraphChangedError(
    `The thread ${JSON.stringify(threadId.slice(0, 200))} waits at ${lacking.join(", ")}, which is not a node of ` +
      `${where} (it has ${has.sort().slice(0, 20).join(", ")}). No node has run, and the thread still waits. ` +
      "Resume it with the graph that it had, give it new input, or pick its next nodes with " +
      "client.restore(threadId, checkpointId, { next }).",
  );
}
