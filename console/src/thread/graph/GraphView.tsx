/** The graph on a canvas, at the level of the selected step, with the way that its turn has taken. */

import { Background, ControlButton, Controls, ReactFlow, useReactFlow } from "@xyflow/react";
import { ChevronRight, Scan, Workflow } from "lucide-react";
import { Fragment, useCallback, useEffect, useMemo, useRef } from "react";
import { counted, duration } from "../../format";
import { adjust } from "../../location";
import type { Step, ThreadDetail } from "../../model";
import { Empty } from "../../ui/parts";
import { END, keyOf, levelOf, type Steps } from "../steps";
import type { Stops } from "../ThreadView";
import { Arrow, NodeCard, type NodeState, type StepEdge, type StepNode } from "./parts";
import {
  arrange,
  declaredAt,
  edgeId,
  isAt,
  type Point,
  type Shape,
  type Size,
  shapeOf,
  sizeOf,
  turnOf,
  waysOn,
} from "./shape";

const NODE_TYPES = { card: NodeCard };
const EDGE_TYPES = { arrow: Arrow };
const MARGIN = 40;
const LEAST_ZOOM = 0.1;
const MOST_NODES = 300;

interface Props {
  thread: ThreadDetail;
  steps: Steps;
  stops: Stops;
  selected?: Step;
  /** How many tasks ran in the selected step. */
  tasks: number;
  /** A level to show though the selected step is not in it, as JSON. */
  opened?: string;
  onSelect: (step: Step | undefined) => void;
}

export function GraphView({ thread, steps, stops, selected, tasks, opened, onSelect }: Props) {
  const levelText = opened ?? JSON.stringify(levelOf(selected?.namespace ?? ""));
  const level = useMemo<string[]>(() => JSON.parse(levelText), [levelText]);
  // As text, a shape that a new step has left as it was is not laid out again.
  const shapeText = useMemo(
    () => JSON.stringify(shapeOf(level, thread.graph, steps.all)),
    [level, thread.graph, steps],
  );
  const [shape, places] = useMemo(() => {
    const shape: Shape = JSON.parse(shapeText);
    return [shape, shape.nodes.length <= MOST_NODES ? arrange(shape) : undefined] as const;
  }, [shapeText]);

  const here = selected && isAt(level, selected) ? selected : undefined;
  const turn = here ? turnOf(steps.line(here)) : [];
  const declared = declaredAt(level, thread.graph);
  const idsOn = (step: Step) => waysOn(step, declared).map((way) => edgeId(...way));
  const ahead = here?.next.length ? idsOn(here) : [];
  const taken = turn.flatMap((step) => (step === here && step.next.length ? [] : idsOn(step)));
  const failedAt = (step: Step, node: string) =>
    stops.get(keyOf(step))?.failures.some((one) => one.nodes.includes(node));

  function stateOf(node: string, hasRun: boolean): NodeState {
    if (here?.next.includes(node)) {
      if (failedAt(here, node)) return "failed";
      const isAsking = here.id === thread.head_id && thread.questions.some((one) => !one.node || one.node === node);
      const stop = stops.get(keyOf(here));
      if (isAsking || (here.id !== thread.head_id && stop?.asked)) return "waiting";
      if (!here.nodes.includes(node)) return "next";
    }
    if (node === END) return here?.nodes.length && !here.next.length ? "ran" : "idle";
    return here?.nodes.includes(node) ? "current" : hasRun ? "ran" : "idle";
  }

  /** Goes to the step of that level that is nearest before the selected one, or right under it. */
  function open(other: string[]) {
    const own = steps.all.filter((step) => isAt(other, step));
    const ran = selected ? [selected, ...turnOf(steps.line(selected)).toReversed()] : [];
    const inside = ran.map((owner) => own.findLast((step) => step.owner?.id === owner.id)).find(Boolean);
    const outside =
      selected && other.length < level.length && own.findLast((step) => steps.indexOf(step) <= steps.indexOf(selected));
    if (inside || outside) onSelect(inside || outside || undefined);
    else adjust({ graph: JSON.stringify(other) });
  }

  const nodes = shape.nodes.map((name): StepNode => {
    const runs = turn.filter((step) => step.nodes.includes(name) && !step.restored);
    const state = stateOf(name, runs.length > 0);
    const times = runs.flatMap((step) => steps.took(step) ?? []);
    const facts = [
      state === "next" || state === "waiting" || state === "failed" ? state : "",
      state === "current" && here?.nodes.length === 1 && tasks > 1 ? counted(tasks, "task") : "",
      runs.length > 1 ? `${runs.length}×` : "",
      times.length && !here?.next.includes(name) ? duration(times.reduce((sum, one) => sum + one)) : "",
      state !== "failed" && turn.some((step) => failedAt(step, name)) ? "retried" : "",
    ];
    const all = steps.all.filter((step) => step.nodes.includes(name) && isAt(level, step));
    // Pressing again goes to the time before.
    const pick = all.findLast((step) => here && steps.indexOf(step) < steps.indexOf(here)) ?? all.at(-1);
    const { x, y } = places?.centres.get(name) ?? ({ x: 0, y: 0 } as Point);
    const { width, height } = sizeOf(name);
    return {
      id: name,
      type: "card",
      position: { x: x - width / 2, y: y - height / 2 },
      width,
      height,
      measured: { width, height },
      data: {
        name,
        state,
        note: facts.filter(Boolean).join(" · "),
        onPick: pick && (() => onSelect(pick)),
        onOpen: shape.subgraphs.includes(name) ? () => open([...level, name]) : undefined,
      },
    };
  });
  const edges = shape.edges.map(({ source, target, conditional }): StepEdge => {
    const id = edgeId(source, target);
    const state = ahead.includes(id) ? "next" : taken.includes(id) ? "taken" : "idle";
    return {
      id,
      source,
      target,
      type: "arrow",
      data: { points: places?.routes.get(id) ?? [], state, conditional },
    };
  });

  return (
    <section className="pane graph" aria-label="Graph">
      <header className="row">
        {["Graph", ...level].map((name, depth) => (
          <Fragment key={level.slice(0, depth).join("|")}>
            {depth > 0 && <ChevronRight />}
            {depth < level.length ? (
              <button type="button" className="link clip" onClick={() => open(level.slice(0, depth))}>
                {name}
              </button>
            ) : (
              <h2 className="clip">{name}</h2>
            )}
          </Fragment>
        ))}
        <span className="grow" />
        {!declared.length && nodes.length > 0 && (
          <span
            className="muted small clip"
            title="saver.describe(graph) adds the nodes and edges that no run has taken."
          >
            Drawn from the history
          </span>
        )}
      </header>
      {!places ? (
        <Empty title={`${counted(nodes.length, "node")} are too many to draw`} Icon={Workflow} />
      ) : nodes.length ? (
        <div className="canvas">
          <ReactFlow
            key={levelText}
            nodes={nodes}
            edges={edges}
            nodeTypes={NODE_TYPES}
            edgeTypes={EDGE_TYPES}
            nodesDraggable={false}
            nodesConnectable={false}
            nodesFocusable={false}
            edgesFocusable={false}
            elementsSelectable={false}
            minZoom={LEAST_ZOOM}
          >
            <Background gap={20} />
            <Fit {...places.size} />
          </ReactFlow>
        </div>
      ) : (
        steps.all.length > 0 && (
          <Empty title="No graph to draw" Icon={Workflow}>
            <p>These checkpoints name no nodes, as is usual for plain state.</p>
          </Empty>
        )
      )}
    </section>
  );
}

/** Fits the whole drawing, with the edges that bend around its nodes, and again when its pane changes in size. */
function Fit({ width, height }: Size) {
  const { setViewport } = useReactFlow();
  const pane = useRef<HTMLDivElement>(null);
  const fit = useCallback(() => {
    const room = pane.current?.getBoundingClientRect();
    if (!room?.width) return;
    const zoom = Math.max(LEAST_ZOOM, Math.min(1.1, (room.width - MARGIN) / width, (room.height - MARGIN) / height));
    void setViewport({ zoom, x: (room.width - zoom * width) / 2, y: (room.height - zoom * height) / 2 });
  }, [setViewport, width, height]);
  useEffect(() => {
    const observer = new ResizeObserver(fit);
    observer.observe(pane.current as Element);
    return () => observer.disconnect();
  }, [fit]);
  return (
    <>
      <div ref={pane} className="extent" />
      <Controls showInteractive={false} showFitView={false}>
        <ControlButton aria-label="Fit the graph" title="Fit the graph" onClick={fit}>
          <Scan />
        </ControlButton>
      </Controls>
    </>
  );
}
