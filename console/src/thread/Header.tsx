import { ArrowLeft, GitCompare, GitFork, ShieldCheck, Tag } from "lucide-react";
import { sideOf } from "../compare/Compare";
import { counted, dateTime, size } from "../format";
import { link } from "../location";
import type { ThreadDetail } from "../model";
import { Ago, CopyButton, Labels, StatusPill } from "../ui/parts";
import { ThreadActions } from "./steering/Actions";

export function Header({ thread }: { thread: ThreadDetail }) {
  const [origin, forkedAt] = thread.forked_from ?? [];
  const latest = (id: string) => ({ thread: id, namespace: "", id: "" });
  return (
    <header className="thread-header">
      <div className="row">
        <a className="button icon" href={link("threads")} aria-label="Back to the threads">
          <ArrowLeft />
        </a>
        <h1 className="clip">{thread.id}</h1>
        <CopyButton label="Copy the thread's id" text={thread.id} />
        <StatusPill status={thread.status} />
        {thread.hold && (
          <span className="chip" title={`Placed by ${thread.hold.by}`}>
            <ShieldCheck /> <span className="clip">On hold: {thread.hold.reason}</span>
          </span>
        )}
      </div>
      <div className="row actions">
        <ThreadActions thread={thread} />
      </div>
      <div className="chips">
        <Labels labels={thread.labels} />
        {Object.entries(thread.tags).map(([name, at]) => (
          <a key={name} className="chip tag" href={link("thread", { id: thread.id, at })}>
            <Tag /> <span className="clip">{name}</span>
          </a>
        ))}
        {origin && (
          <>
            <a className="chip" href={link("thread", { id: origin, at: forkedAt })}>
              <GitFork /> <span className="muted">forked from</span> <span className="clip">{origin}</span>
            </a>
            <a
              className="chip"
              href={link("compare", { ...sideOf("a", latest(origin)), ...sideOf("b", latest(thread.id)) })}
            >
              <GitCompare /> Compare with it
            </a>
          </>
        )}
        <span className="muted small wide-only">
          {counted(thread.checkpoint_count, "checkpoint")} · {size(thread.size_bytes)} ·{" "}
          <Ago time={thread.updated_at} />
          {thread.expires_at && ` · expires ${dateTime(thread.expires_at)}`}
        </span>
      </div>
    </header>
  );
}
