/** One thread. The address names the checkpoint that all its panes show. Without one, they follow the latest. */

import { keepPreviousData, useQueries, useQuery } from "@tanstack/react-query";
import { Archive, Ghost } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { fixed, queries, stepQuery, useThread } from "../api";
import { adjust, link, type Parameters, useKeys } from "../location";
import type { HistoryPage, Place, Step, Stop, ThreadDetail } from "../model";
import { Empty, Loading, Problem } from "../ui/parts";
import { GraphView } from "./graph/GraphView";
import { Header } from "./Header";
import { History } from "./History";
import { Inspector, Tabs } from "./Inspector";
import { DeleteDamaged } from "./steering/Actions";
import { keyOf, placeOf, Steps } from "./steps";

const FIRST_STEPS = 200;
const EXPLAINED_STOPS = 20;

export function ThreadView({ parameters }: { parameters: Parameters }) {
  const id = parameters.id ?? "";
  const { data: thread, error } = useThread(id);
  if (error && !(thread && error.reason === "unavailable")) {
    return <Problem error={error}>{error.reason === "damaged" && <DeleteDamaged id={id} />}</Problem>;
  }
  if (thread === undefined) return <Loading />;
  if (thread === null) {
    return (
      <Empty title="There is no such thread" Icon={Ghost}>
        <p>
          <code>{id}</code> has been deleted or has expired, or its first run has yet to begin.
        </p>
        <a href={link("threads")}>Go to the threads</a>
      </Empty>
    );
  }
  return (
    <div key={id} className="thread" data-tab={parameters.tab}>
      <Header thread={thread} />
      {thread.head_id ? (
        <Panes thread={thread} head={thread.head_id} parameters={parameters} />
      ) : (
        <Empty title="This thread has no checkpoint" Icon={Archive}>
          {thread.generation > 1 && (
            <p>
              Its history has been released. <code>checkpointd history --generation -1</code> still reads it.
            </p>
          )}
        </Empty>
      )}
    </div>
  );
}

function Panes({ thread, head, parameters }: { thread: ThreadDetail; head: string; parameters: Parameters }) {
  const [limit, setLimit] = useState(FIRST_STEPS);
  const version = [thread.revision, thread.checkpoint_count];
  const history = useQuery({
    ...fixed<HistoryPage>("history", { thread: thread.id, limit, version }),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const steps = useMemo(() => new Steps(history.data?.steps ?? []), [history.data]);
  const stops = useStops(thread, steps);

  const place: Place = { thread: thread.id, namespace: parameters.ns ?? "", id: parameters.at ?? head };
  const queryOf = (at: Place) => {
    const listed = steps.find(at);
    return stepQuery(at, thread, at.id === head || (!!listed && !steps.children(listed).length));
  };
  const detail = useQuery({ ...queryOf(place), placeholderData: keepPreviousData });
  const index = steps.indexOf(place);
  // A checkpoint that the history has yet to list, or that is older than its start, is known from its detail.
  const selected = steps.all[index] ?? (detail.error ? undefined : detail.data?.step);

  const select = (step: { namespace: string; id: string } | undefined) =>
    step && adjust({ ns: step.namespace, at: step.id === head ? "" : step.id, graph: "" });
  const parent = selected?.parent_id ? { namespace: selected.namespace, id: selected.parent_id } : undefined;
  const before = steps.all[index - 1] ?? (history.data?.has_earlier ? parent : undefined);
  const after = index < 0 ? undefined : steps.all[index + 1];
  const [back, forward] = [() => select(before), () => select(after)];
  useKeys({ k: back, ArrowLeft: back, j: forward, ArrowRight: forward });

  const isSettled = !detail.isFetching && !!parameters.at;
  useEffect(() => {
    for (const near of isSettled ? [before, after] : []) {
      if (near) void queries.prefetchQuery(queryOf({ thread: thread.id, namespace: near.namespace, id: near.id }));
    }
  });

  const tab = parameters.tab ?? "";
  return (
    <>
      <Tabs className="narrow-only" detail={detail.data} tab={tab} withPanes />
      <div className="panes">
        <History
          thread={thread}
          steps={steps}
          stops={stops}
          index={index}
          error={history.data ? null : history.error}
          onSelect={select}
          onEarlier={history.data?.has_earlier ? () => setLimit(4 * limit) : undefined}
          isLoading={history.isPlaceholderData && limit > steps.all.length}
        />
        <GraphView
          thread={thread}
          steps={steps}
          stops={stops}
          selected={selected}
          tasks={detail.isPlaceholderData ? 0 : (detail.data?.tasks ?? 0)}
          opened={parameters.graph}
          onSelect={select}
        />
        <Inspector
          thread={thread}
          steps={steps}
          detail={detail}
          parameters={parameters}
          onSelect={select}
          onBack={before && back}
          onForward={after && forward}
        />
      </div>
    </>
  );
}

export type Stops = Map<string, Stop>;

/** A history has no writes, so the errors and questions at which runs ended are fetched one by one. */
function useStops(thread: ThreadDetail, steps: Steps): Stops {
  const isRunning = (step: Step) => thread.status === "unfinished" && !steps.children(step).length;
  const stopped = steps.all.filter((step) => steps.isStop(step) && !isRunning(step)).slice(-EXPLAINED_STOPS);
  const answers = useQueries({
    queries: stopped.map((step) =>
      fixed<Stop>("stop", { ...placeOf(thread.id, step), revision: steps.children(step).length ? 0 : thread.revision }),
    ),
  });
  return new Map(stopped.flatMap((step, at) => (answers[at]?.data ? [[keyOf(step), answers[at].data]] : [])));
}
