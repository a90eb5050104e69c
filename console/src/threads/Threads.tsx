import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { GitFork, MessagesSquare, Pause, Play, SearchX } from "lucide-react";
import { useState } from "react";
import { read } from "../api";
import { size } from "../format";
import { link, type Parameters, useKeys } from "../location";
import type { Thread, ThreadPage } from "../model";
import { Ago, Choice, Empty, Labels, Loading, Problem, STATUS_TITLES, StatusPill } from "../ui/parts";
import { labelsOf, refine, SearchBox } from "./Filters";
import { Pages } from "./Pages";

const AGES = [
  ["", "Any time"],
  ["within 1h", "Active in the last hour"],
  ["within 1d", "Active in the last day"],
  ["within 7d", "Active in the last week"],
  ["idle 1h", "Idle for an hour"],
  ["idle 1d", "Idle for a day"],
  ["idle 7d", "Idle for a week"],
  ["idle 30d", "Idle for 30 days"],
];

function moveFocus(by: number) {
  const links = [...document.querySelectorAll<HTMLElement>(".row-link")];
  links[Math.max(0, links.indexOf(document.activeElement as HTMLElement) + by)]?.focus();
}

export function Threads({ parameters }: { parameters: Parameters }) {
  const { q, status = "", next, age = "", after } = parameters;
  const labels = labelsOf(parameters);
  const [isLive, setLive] = useState(true);
  const { data, error, isPlaceholderData } = useQuery({
    ...read<ThreadPage>("threads", { q, status, next, age, after, labels }),
    // No index serves words or a next node, so the server is asked to look for those less often.
    refetchInterval: isLive && (q || next ? 15_000 : 2000),
    refetchOnWindowFocus: isLive,
    placeholderData: keepPreviousData,
  });
  useKeys({ j: () => moveFocus(1), k: () => moveFocus(-1) });
  const isFiltered = !!(q || status || next || age || labels.length);

  return (
    <div className="page">
      <div className="row">
        <h1 className="grow">Threads</h1>
        <button type="button" className="quiet" onClick={() => setLive(!isLive)}>
          {isLive ? <Pause /> : <Play />} {isLive ? "Pause updates" : "Resume updates"}
        </button>
      </div>
      <div className="filters">
        <SearchBox key={q} parameters={parameters} placeholder="Thread id, customer id, or label=value" />
        <Choice
          label="Status"
          options={[["", "All"], ...Object.entries(STATUS_TITLES)]}
          value={status}
          onChange={(status) => refine({ status })}
        />
        <input
          key={next}
          aria-label="Next node"
          placeholder="Next node"
          defaultValue={next}
          onBlur={({ target }) => target.value.trim() !== (next ?? "") && refine({ next: target.value.trim() })}
          onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
        />
        <select aria-label="Age" value={age} onChange={(event) => refine({ age: event.target.value })}>
          {AGES.map(([value, title]) => (
            <option key={value} value={value}>
              {title}
            </option>
          ))}
        </select>
      </div>
      <div className="card" aria-busy={isPlaceholderData}>
        {error && !(data && error.reason === "unavailable") ? (
          <Problem error={error} />
        ) : !data ? (
          <Loading />
        ) : data.rows.length ? (
          <Table rows={data.rows} />
        ) : isFiltered || after ? (
          <Empty title={data.cursor ? "No match among these threads" : "No thread matches"} Icon={SearchX}>
            {data.cursor && <p>Press Older to look further back. A whole id or label=value is found at any age.</p>}
            <a href={link("threads")}>Show all threads</a>
          </Empty>
        ) : (
          <Empty title="No threads yet" Icon={MessagesSquare}>
            <p>Give a graph this checkpointer and run it. Its threads appear here at once.</p>
            <pre>
              {"from checkpointd.langgraph import RemoteSaver\n\ngraph = builder.compile(checkpointer=RemoteSaver())"}
            </pre>
          </Empty>
        )}
      </div>
      {data && <Pages view="threads" page={data} parameters={parameters} />}
    </div>
  );
}

const Table = ({ rows }: { rows: Thread[] }) => (
  <table className="threads">
    <thead>
      <tr>
        <th>Thread</th>
        <th>Labels</th>
        <th>Status</th>
        <th>Checkpoints</th>
        <th>Size</th>
        <th>Updated</th>
      </tr>
    </thead>
    <tbody>
      {rows.map((row) => (
        <tr key={row.id}>
          <td>
            <a className="row-link clip" href={link("thread", { id: row.id })}>
              {row.id} {row.forked_from && <GitFork aria-label="A fork" />}
            </a>
            <div className="muted clip">{row.preview}</div>
          </td>
          <td>
            <div className="chips">
              <Labels labels={row.labels} />
            </div>
          </td>
          <td>
            <StatusPill status={row.status} />
            {row.next.length > 0 && <div className="muted small clip">at {row.next.join(", ")}</div>}
          </td>
          <td>{row.checkpoint_count.toLocaleString("en")}</td>
          <td>{size(row.size_bytes)}</td>
          <td>
            <Ago time={row.updated_at} />
          </td>
        </tr>
      ))}
    </tbody>
  </table>
);
