import { useQuery } from "@tanstack/react-query";
import { ArrowLeft, ArrowUpRight, CircleCheck, Inbox as InboxIcon } from "lucide-react";
import { useEffect } from "react";
import { stepQuery, useInbox, useThread } from "../api";
import { adjust, link, type Parameters, useKeys } from "../location";
import type { InboxRow, Thread } from "../model";
import { Messages } from "../thread/Conversation";
import { labelsOf, SearchBox } from "../threads/Filters";
import { Pages } from "../threads/Pages";
import { Ago, Empty, Labels, Loading, Problem, StatusPill } from "../ui/parts";
import { Questions } from "./Questions";

const isAnswered = (row: InboxRow) => row.questions.every((one) => one.is_answered);

export function Inbox({ parameters }: { parameters: Parameters }) {
  const { id, q, after } = parameters;
  const labels = labelsOf(parameters);
  const isFiltered = !!(q || after || labels.length);
  const { data, error } = useInbox(isFiltered ? { q, after, labels } : {});
  const rows = (data?.rows ?? []).toSorted((one, other) => Number(isAnswered(one)) - Number(isAnswered(other)));
  const move = (by: number) => adjust({ id: rows[Math.max(0, rows.findIndex((row) => row.id === id) + by)]?.id ?? id });
  useKeys({ j: () => move(1), k: () => move(-1) });

  // The choice goes into the address, so that a question which arrives later never takes the place of this one.
  const first = rows[0]?.id;
  useEffect(() => {
    if (!id && first && matchMedia("(min-width: 900px)").matches) adjust({ id: first });
  }, [id, first]);

  return (
    <div className="inbox" data-open={!!id}>
      <section className="inbox-list" aria-label="Waiting threads">
        <div className="stack">
          <h1>Inbox</h1>
          <SearchBox key={q} parameters={parameters} placeholder="Id, or label=value" />
        </div>
        <div className="scroll">
          {rows.map((row) => (
            <a
              key={row.id}
              className="inbox-row"
              href={link("inbox", { ...parameters, id: row.id })}
              aria-current={row.id === id}
              data-answered={isAnswered(row)}
            >
              <div className="row">
                <b className="clip grow">{row.questions.map((one) => one.title).join(", ")}</b>
                <span className="muted small">{isAnswered(row) ? "answered" : <Ago time={row.updated_at} />}</span>
              </div>
              <div className="clip small">{row.id}</div>
              <div className="muted clip small">{row.questions[0]?.gist || row.preview}</div>
            </a>
          ))}
          {!data && (error ? <Problem error={error} /> : <Loading />)}
          {data && !rows.length && (
            <Empty title={isFiltered ? "No question matches" : "Nothing waits for you"} Icon={CircleCheck}>
              <p>When an agent stops to ask, its question appears here without a reload.</p>
            </Empty>
          )}
          {data && <Pages view="inbox" page={data} parameters={parameters} />}
        </div>
      </section>
      <section className="inbox-detail scroll" aria-label="The question" tabIndex={0}>
        {id ? (
          <Detail key={id} id={id} back={link("inbox", { ...parameters, id: "" })} />
        ) : (
          <Empty title="No question is open" Icon={InboxIcon} />
        )}
      </section>
    </div>
  );
}

function Detail({ id, back }: { id: string; back: string }) {
  const { data: thread, error } = useThread(id);
  return (
    <div className="stack">
      <div className="row">
        <a className="button icon narrow-only" href={back} aria-label="Back to the inbox">
          <ArrowLeft />
        </a>
        <h2 className="clip">{id}</h2>
        {thread && <StatusPill status={thread.status} />}
        <span className="grow" />
        <a className="button" href={link("thread", { id })} aria-label="Open the thread">
          <span className="wide-only">Open the thread</span> <ArrowUpRight />
        </a>
      </div>
      {thread === undefined && (error ? <Problem error={error} /> : <Loading />)}
      {thread === null && <Empty title="This thread has been deleted, or has expired" />}
      {thread && (
        <>
          <div className="chips">
            <Labels labels={thread.labels} view="inbox" />
          </div>
          {thread.head_id && <Context thread={thread} head={thread.head_id} />}
          <Questions thread={thread} />
          {!thread.questions.length && (
            <p className="note row" data-status="finished" role="status">
              <CircleCheck /> This thread has gone on, and no longer waits for an answer.
            </p>
          )}
        </>
      )}
    </div>
  );
}

/** The last of the conversation, which is what most questions are about. */
function Context({ thread, head }: { thread: Thread; head: string }) {
  const place = { thread: thread.id, namespace: "", id: head };
  const conversation = useQuery({ ...stepQuery(place, thread), placeholderData: (last) => last }).data?.conversation;
  return conversation && <Messages place={place} messages={conversation.messages.slice(-4)} />;
}
