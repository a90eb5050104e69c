/** Stored values as a tree. It is all text, and what is large is fetched a piece at a time. */

import { useInfiniteQuery } from "@tanstack/react-query";
import { ChevronRight, Lock } from "lucide-react";
import { type ReactNode, useState } from "react";
import { call } from "../api";
import { counted } from "../format";
import type { Path, Place, Value } from "../model";
import { ErrorLine } from "./parts";

/** Where the rest of a value can be fetched. Without it, only the start is shown. */
export interface Source {
  place: Place;
  path: Path;
}

interface Props {
  value: Value;
  source?: Source;
  /** How many levels are open at first. */
  depth?: number;
  tools?: (path: Path, value: Value) => ReactNode;
}

const lengthOf = (value: Value) => ("entries" in value ? value.entries.length : "end" in value ? value.end : 0);

/** The value's start and the pieces that have been fetched since, with a button for the next. */
function usePieces(value: Value, source: Source | undefined, fetchAtOnce: boolean) {
  const total = "size" in value ? value.size : 0;
  const rest = useInfiniteQuery({
    queryKey: ["value", source, lengthOf(value)],
    queryFn: ({ pageParam }) => call<Value>("value", { ...source?.place, path: source?.path, offset: pageParam }),
    initialPageParam: lengthOf(value),
    getNextPageParam: (last, _, offset) => ("end" in last ? last.end : offset + lengthOf(last)),
    enabled: fetchAtOnce && !!source && total > 0,
    staleTime: Number.POSITIVE_INFINITY,
  });
  const pieces = [value, ...(rest.data?.pages ?? [])];
  const lengths = pieces.map(lengthOf);
  const left = total - (value.kind === "text" ? Math.max(...lengths) : lengths.reduce((sum, one) => sum + one));
  const words = counted(left, value.kind === "text" ? "more character" : "more item");
  const more = left > 0 && (
    <div className="more">
      {source ? (
        <button type="button" className="link" disabled={rest.isFetching} onClick={() => rest.fetchNextPage()}>
          {rest.isFetching ? "Loading…" : `${words}…`}
        </button>
      ) : (
        <span className="muted">and {words}</span>
      )}
      <ErrorLine error={rest.error} />
    </div>
  );
  return { pieces, more };
}

export function ValueTree(props: Props) {
  const { value } = props;
  if ("entries" in value) {
    return value.size ? <Entries {...props} /> : <span className="scalar">{value.kind === "map" ? "{}" : "[]"}</span>;
  }
  if (value.kind === "text") {
    if (!value.size) return <span className="scalar">""</span>;
    return value.end < value.size ? <LongText {...props} /> : <span className="text">{value.text}</span>;
  }
  return (
    <span className={value.kind}>
      {value.kind === "opaque" && <Lock />} {value.text}
    </span>
  );
}

function LongText({ value, source }: Props) {
  const { pieces, more } = usePieces(value, source, false);
  return (
    <div>
      <span className="text">{pieces.map((piece) => (piece.kind === "text" ? piece.text : "")).join("")}</span>
      {more}
    </div>
  );
}

function Entries({ value, source, depth = 0, tools }: Props) {
  const { pieces, more } = usePieces(value, source, lengthOf(value) === 0);
  return (
    <div className="tree">
      {pieces
        .flatMap((piece) => ("entries" in piece ? piece.entries : []))
        .map(([name, item]) => (
          <Entry
            key={name}
            name={name}
            value={item}
            source={source && { ...source, path: [...source.path, name] }}
            depth={depth}
            tools={tools}
          />
        ))}
      {more}
    </div>
  );
}

function Entry({ name, value, source, depth = 0, tools }: Props & { name: string | number }) {
  const [isOpen, setOpen] = useState(depth > 0);
  const buttons = source && tools && <span className="tools">{tools(source.path, value)}</span>;
  if (!("entries" in value && value.size)) {
    return (
      <div className="entry leaf">
        <span className="key">{name}</span>
        <div className="grow">
          <ValueTree value={value} source={source} />
        </div>
        {buttons}
      </div>
    );
  }
  return (
    <>
      <div className="entry">
        <button type="button" className="twisty" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          <ChevronRight />
          <span className="key">{name}</span>
          <span className="muted clip">
            {isOpen ? counted(value.size, value.kind === "map" ? "key" : "item") : value.summary}
          </span>
        </button>
        {buttons}
      </div>
      {isOpen && <Entries value={value} source={source} depth={depth - 1} tools={tools} />}
    </>
  );
}
