/** Long-term memory: the namespaces as folders, and the items under the one that is open. */

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Brain, ChevronRight, Folder, Search } from "lucide-react";
import { Fragment } from "react";
import { read } from "../api";
import { adjust, go, link, type Parameters } from "../location";
import type { Memory, ThreadPage } from "../model";
import { Pages } from "../threads/Pages";
import { Ago, Empty, Loading, Problem } from "../ui/parts";
import { Item } from "./Item";

const under = (prefix: string[]): Parameters => ({ prefix: prefix.length ? JSON.stringify(prefix) : "" });

export function Memories({ parameters }: { parameters: Parameters }) {
  const { filter, after, item } = parameters;
  const prefix: string[] = JSON.parse(parameters.prefix ?? "[]");
  const { data, error, isPlaceholderData } = useQuery({
    ...read<ThreadPage<Memory & { summary: string }>>("memories", { prefix, filter, after }),
    refetchInterval: filter ? false : 5000,
    placeholderData: keepPreviousData,
  });
  // Listing reads a row for each namespace under the prefix, so it is not repeated on a timer.
  const folders = useQuery(
    read<{ rows: { label: string; count: number }[]; has_more: boolean }>("namespaces", { prefix }),
  ).data;

  function search(form: FormData) {
    const typed = String(form.get("prefix")).trim();
    // A label can hold a slash, so a prefix that was not retyped stays as it is.
    const labels = typed === prefix.join("/") ? prefix : typed.split("/").map((label) => label.trim());
    go("memories", { ...under(labels.filter(Boolean)), filter: String(form.get("filter")).trim() });
  }

  return (
    <div className="page">
      <nav className="row crumbs" aria-label="Namespace">
        {["Memories", ...prefix].map((label, depth) => (
          <Fragment key={JSON.stringify(prefix.slice(0, depth))}>
            {depth > 0 && <ChevronRight />}
            {depth < prefix.length ? (
              <a className="clip" href={link("memories", under(prefix.slice(0, depth)))}>
                {label}
              </a>
            ) : (
              <h1 className="clip">{label}</h1>
            )}
          </Fragment>
        ))}
      </nav>
      <form
        key={`${parameters.prefix}${filter}`}
        className="filters"
        onSubmit={(event) => {
          event.preventDefault();
          search(new FormData(event.currentTarget));
        }}
      >
        <input
          className="grow"
          name="prefix"
          aria-label="Prefix"
          placeholder="Prefix, such as users/u7"
          defaultValue={prefix.join("/")}
        />
        <input
          className="grow"
          name="filter"
          aria-label="Filter"
          placeholder={'Filter: kind=fact, or {"age": {"$gt": 18}}'}
          defaultValue={filter}
        />
        <button type="submit">
          <Search /> Search
        </button>
      </form>
      {!!folders?.rows.length && (
        <div className="chips folders">
          {folders.rows.map(({ label, count }) => (
            <a key={label} className="chip" href={link("memories", { ...under([...prefix, label]), filter })}>
              <Folder /> <span className="clip">{label}</span>{" "}
              <span className="muted">{count.toLocaleString("en")}</span>
            </a>
          ))}
          {folders.has_more && <span className="muted small">There are more. Type the one you want as a prefix.</span>}
        </div>
      )}
      <div className="card" aria-busy={isPlaceholderData}>
        {error && !(data && error.reason === "unavailable") ? (
          <Problem error={error} />
        ) : !data ? (
          <Loading />
        ) : data.rows.length ? (
          <table className="memories">
            <thead>
              <tr>
                <th>Memory</th>
                <th>Namespace</th>
                <th>Updated</th>
              </tr>
            </thead>
            <tbody>
              {data.rows.map(({ namespace, key, summary, updated_at }) => {
                const item = JSON.stringify({ namespace, key });
                return (
                  <tr key={item}>
                    <td>
                      <a className="row-link clip" href={link("memories", { ...parameters, item })}>
                        {key}
                      </a>
                      <div className="muted clip">{summary}</div>
                    </td>
                    <td className="clip">{namespace.join(" / ")}</td>
                    <td>
                      <Ago time={updated_at} />
                    </td>
                  </tr>
                );
              })}
            </tbody>
          </table>
        ) : filter || after || prefix.length ? (
          <Empty title={data.cursor ? "No match among these memories" : "No memory matches"} Icon={Brain}>
            <p>
              {data.cursor
                ? "Press Older to look further back."
                : "A prefix matches whole labels, and a filter whole values."}
            </p>
            <a href={link("memories")}>Show all memories</a>
          </Empty>
        ) : (
          <Empty title="No memories yet" Icon={Brain}>
            <p>Give a graph this store. What it remembers across threads appears here.</p>
            <pre>{"from checkpointd.langgraph import RemoteStore\n\ngraph = builder.compile(store=RemoteStore())"}</pre>
          </Empty>
        )}
      </div>
      {data && <Pages view="memories" page={data} parameters={parameters} />}
      {item && <Item key={item} place={JSON.parse(item)} onClose={() => adjust({ item: "" })} />}
    </div>
  );
}
