/** One level of a graph, as its history shows it and as `describe` completes it, and a run's way through it. */

import { Graph, layout } from "@dagrejs/dagre";
import type { DeclaredGraph, Step } from "../../model";
import { END, levelOf, START } from "../steps";

export type Pair = [source: string, target: string];
export type Point = { x: number; y: number };

export type Size = { width: number; height: number };

export interface Shape {
  nodes: string[];
  edges: { source: string; target: string; conditional: boolean }[];
  subgraphs: string[];
}

export const edgeId = (source: string, target: string): string => JSON.stringify([source, target]);

const prefixOf = (level: string[]) => level.map((node) => `${node}|`).join("");

export const isAt = (level: string[], step: Step): boolean => prefixOf(levelOf(step.namespace)) === prefixOf(level);

/** The edges that lead on from a step. After parallel nodes, only a declared edge tells which led where. */
export function waysOn(step: Step, declared: Shape["edges"]): Pair[] {
  if (step.restored) return [];
  const targets = step.next.length ? step.next : [END];
  return targets.flatMap((target) => {
    const known = step.nodes.filter((node) => declared.some((edge) => edge.source === node && edge.target === target));
    return (known.length ? known : step.nodes).map((source): Pair => [source, target]);
  });
}

export function declaredAt(level: string[], graph: DeclaredGraph): Shape["edges"] {
  const prefix = prefixOf(level);
  return graph.edges
    .filter(({ source }) => source.startsWith(prefix) && !source.includes("|", prefix.length))
    .map((edge) => ({ ...edge, source: edge.source.slice(prefix.length), target: edge.target.slice(prefix.length) }));
}

export function shapeOf(level: string[], graph: DeclaredGraph, steps: Step[]): Shape {
  const prefix = prefixOf(level);
  const declared = declaredAt(level, graph);
  const own = steps.filter((step) => isAt(level, step));
  const edges = new Map(declared.map((edge) => [edgeId(edge.source, edge.target), edge]));
  for (const [source, target] of own.flatMap((step) => waysOn(step, declared))) {
    if (!edges.has(edgeId(source, target))) edges.set(edgeId(source, target), { source, target, conditional: false });
  }
  const inside = (names: Iterable<string>) =>
    [...names].filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  const names = inside([...graph.nodes, ...new Set(steps.map((step) => prefixOf(levelOf(step.namespace))))]);
  const nodes = new Set([
    ...inside(graph.nodes).filter((name) => !name.includes("|") && name !== END),
    ...own.flatMap((step) => [...step.nodes, ...step.next]),
    ...[...edges.values()].flatMap(({ source, target }) => [source, target]),
  ]);
  const subgraphs = new Set(names.filter((name) => name.includes("|")).map((name) => name.split("|")[0] as string));
  return { nodes: [...nodes], edges: [...edges.values()], subgraphs: [...subgraphs] };
}

/** The steps of the turn that leads to the last of these. A turn goes on across its pauses. */
export function turnOf(line: Step[]): Step[] {
  return line.slice(
    Math.max(
      0,
      line.findLastIndex((step) => step.nodes.includes(START) || step.next.includes(START)),
    ),
  );
}

export function sizeOf(node: string): Size {
  if (node === START || node === END) return { width: 64, height: 26 };
  return { width: Math.min(300, Math.max(136, 56 + 7.4 * node.length)), height: 46 };
}

/** Gives the centre of each node, and the points that each edge passes. */
export function arrange({ nodes, edges }: Shape): {
  centres: Map<string, Point>;
  routes: Map<string, Point[]>;
  size: Size;
} {
  // The layout keeps its nodes in plain objects, where a name such as `constructor` is taken.
  const name = (node: string) => `n${nodes.indexOf(node)}`;
  const graph = new Graph().setGraph({ nodesep: 20, ranksep: 40, edgesep: 16 });
  for (const node of nodes.toSorted((a, b) => Number(b === START) - Number(a === START)))
    graph.setNode(name(node), sizeOf(node));
  for (const { source, target } of edges) {
    // The room of a label keeps the two edges of a loop apart.
    const isLoop = edges.some((other) => other.source === target && other.target === source);
    graph.setEdge(name(source), name(target), isLoop ? { width: 24, height: 1, labelpos: "c" } : {});
  }
  layout(graph);
  return {
    size: { width: graph.graph().width, height: graph.graph().height },
    centres: new Map(nodes.map((node) => [node, graph.node(name(node))])),
    routes: new Map(
      edges.map(({ source, target }) => [edgeId(source, target), graph.edge(name(source), name(target)).points]),
    ),
  };
}
