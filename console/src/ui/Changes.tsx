import type { ReactNode } from "react";
import { counted, nodeNames, pathText } from "../format";
import type { Change, Diff, Path, Place } from "../model";
import { ValueTree } from "./ValueTree";

interface Props {
  diff: Diff;
  before?: Place;
  after?: Place;
  sideBySide?: boolean;
  /** A path that the page has named already. */
  under?: Path;
  tools?: (change: Change) => ReactNode;
}

export function Changes({ diff, before, after, sideBySide, under, tools }: Props) {
  return (
    <div className="changes" data-columns={sideBySide}>
      {diff.changes.map((change) => (
        <article key={`${JSON.stringify(change.path)}${!change.old}`} className="change">
          <header className="row" hidden={change.path.length === under?.length}>
            <code className="clip">{pathText(change.path)}</code>
            {!!change.nodes?.length && <span className="muted clip">by {nodeNames(change.nodes)}</span>}
            <span className="grow" />
            {tools?.(change)}
          </header>
          {change.lines ? (
            <Lines lines={change.lines} />
          ) : (
            <div className="sides">
              {change.old && (
                <del>
                  <ValueTree value={change.old} source={before && { place: before, path: change.path }} depth={1} />
                </del>
              )}
              {change.new && (
                <ins>
                  <ValueTree value={change.new} source={after && { place: after, path: change.path }} depth={1} />
                </ins>
              )}
            </div>
          )}
        </article>
      ))}
      {diff.total > diff.changes.length && (
        <p className="muted">
          And {counted(diff.total - diff.changes.length, "more change")}. <code>checkpointd diff</code> prints them all.
        </p>
      )}
    </div>
  );
}

const Lines = ({ lines }: { lines: string[] }) => (
  <div className="sides lines">
    {lines.map((line, at) => {
      const Tag = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "div";
      // biome-ignore lint/suspicious/noArrayIndexKey: Lines repeat, and never move.
      return <Tag key={at}>{line === "@" ? "⋯" : line.slice(1)}</Tag>;
    })}
  </div>
);
