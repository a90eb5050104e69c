import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { ChevronRight, MessageSquareOff, Paperclip, Scissors, Wrench } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { call, read } from "../api";
import { counted } from "../format";
import type { Conversation, Message, Path, Place, Step } from "../model";
import { Empty, ErrorLine } from "../ui/parts";
import { ValueTree } from "../ui/ValueTree";

interface Props {
  place: Place;
  conversation: Conversation | null;
  /** The checkpoint and its ancestors, oldest first. */
  line: Step[];
  onSelect: (step: { namespace: string; id: string }) => void;
  top: ReactNode;
  children: ReactNode;
}

export function ConversationView({ place, conversation, line, onSelect, top, children }: Props) {
  const scroller = useRef<HTMLElement>(null);
  const earlier = useInfiniteQuery({
    queryKey: ["conversation", place],
    queryFn: ({ pageParam }) => call<Conversation>("conversation", { ...place, before: pageParam }),
    initialPageParam: conversation?.earlier ?? 0,
    getNextPageParam: (last) => last.earlier,
    enabled: false,
  });
  const pages = [...(earlier.data?.pages ?? []).toReversed(), ...(conversation ? [conversation] : [])];
  const left = pages[0]?.earlier;

  // biome-ignore lint/correctness/useExhaustiveDependencies: Each checkpoint opens at its latest message.
  useLayoutEffect(() => {
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  }, [place.id, conversation]);

  return (
    <section ref={scroller} className="scroll stack padded" aria-label="Conversation" tabIndex={0}>
      {top}
      {conversation && <Replaced place={place} opening={conversation.opening} line={line} onSelect={onSelect} />}
      {!!left && (
        <button type="button" disabled={earlier.isFetching} onClick={() => earlier.fetchNextPage()}>
          {counted(left, "earlier message")}
        </button>
      )}
      <ErrorLine error={earlier.error} />
      {conversation ? (
        <Messages place={place} messages={pages.flatMap((page) => page.messages)} />
      ) : (
        <Empty title="This checkpoint holds no messages" Icon={MessageSquareOff} />
      )}
      {children}
    </section>
  );
}

/** Leads back to the messages that a summary, or a trim, has taken out of the state. */
function Replaced({
  place,
  opening,
  line,
  onSelect,
}: { opening: number } & Pick<Props, "place" | "line" | "onSelect">) {
  const { thread, namespace } = place;
  const ids = line.map((step) => step.id);
  const { data: id } = useQuery({
    ...read<string | null>("replaced", { thread, namespace, opening, ids }),
    // All the steps whose conversation opens alike share the answer.
    queryKey: ["replaced", { thread, namespace, opening, oldest: ids[0], isAlone: ids.length < 2 }],
    staleTime: Number.POSITIVE_INFINITY,
  });
  return (
    id && (
      <p className="note row wrap">
        <Scissors /> Earlier messages were summarized or removed.
        <button type="button" className="link" onClick={() => onSelect({ namespace, id })}>
          Read them as they were
        </button>
      </p>
    )
  );
}

const sourceOf = (place: Place, path: Path | null) => (path ? { place, path } : undefined);

export const Messages = ({ place, messages }: { place: Place; messages: Message[] }) => (
  <div className="messages">
    {messages.map((message) => (
      <article key={message.index} className="message" data-role={message.role} data-new={message.is_new}>
        <header className="muted small clip">{[message.role, message.name].filter(Boolean).join(" · ")}</header>
        <Body place={place} message={message} className="bubble" />
        {message.calls.map((one, at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: Some models give every call the same id.
          <ToolCall key={at} place={place} call={one} />
        ))}
      </article>
    ))}
  </div>
);

function Body({ place, message, className }: { place: Place; message: Message; className: string }) {
  const hasText = "size" in message.content && message.content.size > 0;
  return (
    (hasText || message.attachments.length > 0) && (
      <div className={className}>
        {hasText && <ValueTree value={message.content} source={sourceOf(place, message.content_path)} />}
        {[...new Set(message.attachments)].map((attachment) => (
          <div key={attachment} className="row muted small">
            <Paperclip /> <span className="clip">{attachment}</span>
          </div>
        ))}
      </div>
    )
  );
}

function ToolCall({
  place,
  call: { name, arguments: given, path, result },
}: {
  place: Place;
  call: Message["calls"][number];
}) {
  const [isOpen, setOpen] = useState(false);
  return (
    <div className="call" data-failed={result?.failed} data-new={result?.is_new} data-open={isOpen}>
      <button type="button" className="twisty" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <Wrench />
        <code className="tool-name">{name}</code>
        <code className="muted clip grow">{isOpen ? "" : "summary" in given ? given.summary : given.text}</code>
        {!result && <span className="muted small">no result yet</span>}
        {result?.failed && (
          <span className="mark" data-status="failed">
            error
          </span>
        )}
        <ChevronRight />
      </button>
      {isOpen && <ValueTree value={given} source={sourceOf(place, path)} depth={2} />}
      {result && <Body place={place} message={result} className="result" />}
    </div>
  );
}
