/** How the canvas draws a node and an edge. */

import { type Edge, type EdgeProps, Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { Check, Circle, CircleAlert, CirclePause, CirclePlay, Maximize2 } from "lucide-react";
import { IconButton } from "../../ui/parts";
import { END, START } from "../steps";
import type { Point } from "./shape";

const ICONS = { idle: Circle, ran: Check, current: Check, next: CirclePlay, waiting: CirclePause, failed: CircleAlert };

export type NodeState = keyof typeof ICONS;
export type StepNode = Node<{ name: string; state: NodeState; note: string; onPick?: () => void; onOpen?: () => void }>;
export type StepEdge = Edge<{ points: Point[]; state: "idle" | "taken" | "next"; conditional: boolean }>;

export function NodeCard({ data: { name, state, note, onPick, onOpen } }: NodeProps<StepNode>) {
  const Icon = ICONS[state];
  return (
    <div className="node" data-state={state} data-name={name} data-subgraph={!!onOpen}>
      <Handle type="target" position={Position.Top} isConnectable={false} />
      {name === START || name === END ? (
        <span className="terminal">{name === START ? "start" : "end"}</span>
      ) : (
        <button type="button" className="nodrag" aria-disabled={!onPick} title={name} onClick={onPick}>
          <Icon />
          <span>
            <b className="clip">{name}</b>
            {note && <small className="clip">{note}</small>}
          </span>
        </button>
      )}
      {onOpen && <IconButton label={`Open the subgraph ${name}`} Icon={Maximize2} onClick={onOpen} />}
      <Handle type="source" position={Position.Bottom} isConnectable={false} />
    </div>
  );
}

export function Arrow({ data }: EdgeProps<StepEdge>) {
  const [first, ...rest] = data?.points ?? [];
  const [before, last] = [data?.points.at(-2), rest.at(-1)];
  if (!(data && first && before && last)) return null;
  // Each bend is the control point of a curve between the middles of its two sides.
  const curves = rest.slice(0, -1).map((bend, at) => {
    const next = rest[at + 1] as Point;
    const end = next === last ? last : { x: (bend.x + next.x) / 2, y: (bend.y + next.y) / 2 };
    return `Q${bend.x},${bend.y} ${end.x},${end.y}`;
  });
  const angle = (Math.atan2(last.y - before.y, last.x - before.x) * 180) / Math.PI;
  return (
    <g className="arrow" data-state={data.state} data-conditional={data.conditional}>
      <path d={`M${first.x},${first.y} ${curves.join(" ")} L${last.x},${last.y}`} />
      <polygon points="1,0 -7,-4 -7,4" transform={`translate(${last.x},${last.y}) rotate(${angle})`} />
    </g>
  );
}
