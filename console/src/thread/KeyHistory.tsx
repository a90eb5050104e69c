import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { X } from "lucide-react";
import { call } from "../api";
import { nodeNames, pathText, shortTime } from "../format";
import { adjust } from "../location";
import type { KeyHistoryPage, Path, Step, Thread } from "../model";
import { Changes } from "../ui/Changes";
import { ErrorLine, IconButton, Loading } from "../ui/parts";
import { placeOf, titleOf } from "./steps";

interface Props {
  thread: Thread;
  /** The end of the branch to look along. */
  tip: Step;
  selected: Step;
  path: Path;
  onSelect: (step: { namespace: string; id: string }) => void;
}

/** Each step that changed one value, the latest first. */
export function KeyHistory({ thread, tip, selected, path, onSelect }: Props) {
  const place = placeOf(thread.id, tip);
  const { data, error, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: ["key", place, path],
    queryFn: ({ pageParam }) => call<KeyHistoryPage>("key", { ...place, id: pageParam, path }),
    initialPageParam: tip.id,
    getNextPageParam: (last) => last.cursor,
    staleTime: Number.POSITIVE_INFINITY,
    placeholderData: keepPreviousData,
  });
  const entries = data?.pages.flatMap((page) => page.entries);
  return (
    <section className="scroll stack padded key-history" aria-label={`History of ${pathText(path)}`} tabIndex={0}>
      <header className="row">
        <h3 className="clip grow">
          History of <code>{pathText(path)}</code>
        </h3>
        <IconButton label="Close the key's history" Icon={X} onClick={() => adjust({ key: "" })} />
      </header>
      {!data && !error && <Loading />}
      {entries?.map(({ step, nodes, diff, is_cut }) => (
        <section key={step.id} className="stack tight" aria-current={step.id === selected.id}>
          <div className="row">
            <button type="button" className="link clip" onClick={() => onSelect(step)}>
              {is_cut
                ? "The oldest step that is kept"
                : nodes.length && !step.restored
                  ? `By ${nodeNames(nodes)}`
                  : titleOf(step)}
            </button>
            <time className="muted small grow">{shortTime(step.time)}</time>
            {step.parent_id && !is_cut && (
              <button
                type="button"
                className="link small"
                onClick={() => onSelect({ namespace: step.namespace, id: step.parent_id ?? "" })}
              >
                Go to just before
              </button>
            )}
          </div>
          <Changes
            diff={diff}
            before={{ ...place, id: step.parent_id ?? "" }}
            after={placeOf(thread.id, step)}
            under={path}
          />
        </section>
      ))}
      {entries?.length === 0 && <p className="muted">None of these steps changed it.</p>}
      <ErrorLine error={error} />
      {hasNextPage && (
        <button type="button" disabled={isFetching} onClick={() => fetchNextPage()}>
          Look further back
        </button>
      )}
    </section>
  );
}
