/** The history as a tree, grouped by run. Only the rows in sight are drawn. */

import { useVirtualizer } from "@tanstack/react-virtual";
import { CircleAlert, CirclePause, Tag } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef } from "react";
import type { ApiError } from "../api";
import { duration, shortTime } from "../format";
import type { DrawnStep, Step, ThreadDetail } from "../model";
import { Loading, Problem } from "../ui/parts";
import { keyOf, levelOf, START, type Steps, titleOf } from "./steps";
import type { Stops } from "./ThreadView";

const ROW = 30;
const RUN_HEADING = 32;
const RAILS: Record<string, string> = { "* ": "dot", "|-": "branch", "| ": "line", ": ": "subgraph" };

interface Props {
  thread: ThreadDetail;
  steps: Steps;
  stops: Stops;
  index: number;
  error: ApiError | null;
  isLoading: boolean;
  onSelect: (step: Step | undefined) => void;
  onEarlier?: () => void;
}

export function History({ thread, steps, stops, index, error, isLoading, onSelect, onEarlier }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const { all } = steps;
  const rows = useVirtualizer({
    count: all.length,
    getScrollElement: () => scroller.current,
    getItemKey: (at) => keyOf(all[at] as Step),
    estimateSize: (at) => ROW + (all[at]?.starts_run && all[at].run_id ? RUN_HEADING : 0),
    overscan: 10,
    scrollPaddingStart: ROW,
    scrollPaddingEnd: ROW,
    paddingEnd: 12,
  });
  const isVisible = !!rows.scrollRect?.height;
  useEffect(() => {
    if (index >= 0 && isVisible) rows.scrollToIndex(index);
  }, [rows, index, isVisible]);

  function onKeyDown(event: KeyboardEvent) {
    const moves = {
      ArrowUp: index - 1,
      ArrowDown: index + 1,
      PageUp: index - 10,
      PageDown: index + 10,
      Home: 0,
      End: all.length,
    };
    if (!Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    onSelect(all[Math.min(all.length - 1, Math.max(0, moves[event.key as keyof typeof moves]))]);
  }

  const drawn = rows.getVirtualItems();
  const longest = Math.max(1, ...drawn.map((row) => steps.took(all[row.index] as Step) ?? 0));
  return (
    <section className="pane history" aria-label="History">
      <header className="row">
        <h2 className="grow">History</h2>
        {onEarlier && (
          <button type="button" className="link" disabled={isLoading} onClick={onEarlier}>
            {isLoading ? "Loading…" : "Show earlier steps"}
          </button>
        )}
        <span className="wide-only">
          <kbd>←</kbd> <kbd>→</kbd>
        </span>
      </header>
      {!all.length && (error ? <Problem error={error} /> : <Loading />)}
      <div
        ref={scroller}
        className="scroll"
        hidden={!all.length}
        role="listbox"
        aria-label="Steps"
        tabIndex={0}
        aria-activedescendant={drawn.some((row) => row.index === index) ? `step-${index}` : undefined}
        onKeyDown={onKeyDown}
      >
        <div style={{ height: rows.getTotalSize(), paddingTop: drawn[0]?.start }}>
          {drawn.map(({ index: at, key }) => {
            const step = all[at] as DrawnStep;
            const stop = stops.get(keyOf(step));
            const isHead = step.id === thread.head_id && !step.namespace;
            const took = steps.took(step);
            return (
              // biome-ignore lint/a11y/useKeyWithClickEvents: The list takes the keys.
              <div
                key={key}
                id={`step-${at}`}
                role="option"
                tabIndex={-1}
                aria-selected={at === index}
                onClick={() => onSelect(step)}
              >
                {step.starts_run && step.run_id && <RunHeading step={step} steps={steps} />}
                <div className="step" data-minor={!step.restored && step.nodes.every((node) => node === START)}>
                  <Rails lines={step.lines} />
                  <span className="clip">
                    {step.namespace && !steps.parent(step) ? levelOf(step.namespace).at(-1) : titleOf(step)}
                  </span>
                  {stop?.failures.length ? (
                    <span className="mark" data-status="failed">
                      <CircleAlert /> <span className="clip">{stop.failures[0]?.nodes.join(", ")} failed</span>
                    </span>
                  ) : (
                    (stop?.asked || (isHead && thread.status === "interrupted")) && (
                      <span className="mark" data-status="interrupted">
                        <CirclePause /> {isHead ? "waiting" : "asked"}
                      </span>
                    )
                  )}
                  {Object.entries(thread.tags).map(
                    ([name, id]) =>
                      id === step.id && (
                        <span key={name} className="mark tag">
                          <Tag /> <span className="clip">{name}</span>
                        </span>
                      ),
                  )}
                  <span className="grow" />
                  {took !== undefined && (
                    <span className="took">
                      {duration(took)} <i style={{ width: `${Math.max(4, (100 * took) / longest)}%` }} />
                    </span>
                  )}
                </div>
              </div>
            );
          })}
        </div>
      </div>
    </section>
  );
}

/** A run is known by the message that began it. */
function RunHeading({ step, steps }: { step: DrawnStep; steps: Steps }) {
  const start = [step, ...steps.children(step)].find((one) => one.nodes.includes(START));
  const text =
    step.restored || !(start || step.nodes.length) ? "Changed by hand" : start ? start.preview || "New run" : "Resumed";
  return (
    <div className="run">
      <Rails lines={step.lines.slice(0, -2).replace("|-", "| ")} />
      <b className="clip grow">{step.next.includes(START) && !start ? "New run" : text}</b>
      <time>{shortTime(step.time)}</time>
    </div>
  );
}

const Rails = ({ lines }: { lines: string }) => (
  <span className="rails">
    {lines
      .slice(-12)
      .match(/../g)
      ?.map((rail, at) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: A rail is known by its column.
        <i key={at} data-rail={RAILS[rail]} />
      ))}
  </span>
);
