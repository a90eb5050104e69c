import { useQuery } from "@tanstack/react-query";
import { ArrowLeftRight, Equal, GitCompare } from "lucide-react";
import { read } from "../api";
import { counted, shortId, shortTime } from "../format";
import { adjust, link, type Parameters } from "../location";
import type { Diff, HistoryPage, Place } from "../model";
import { keyOf, titleOf } from "../thread/steps";
import { Changes } from "../ui/Changes";
import { Empty, IconButton, Loading, Problem } from "../ui/parts";

type Side = "a" | "b";

export const sideOf = (side: Side, place: Place): Parameters => ({
  [side]: place.thread,
  [`${side}_ns`]: place.namespace,
  [`${side}_at`]: place.id,
});

const placeOf = (side: Side, parameters: Parameters): Place => ({
  thread: parameters[side] ?? "",
  namespace: parameters[`${side}_ns`] ?? "",
  id: parameters[`${side}_at`] ?? "",
});

export function Compare({ parameters }: { parameters: Parameters }) {
  const [a, b] = [placeOf("a", parameters), placeOf("b", parameters)];
  const isChosen = !!(a.thread && b.thread);
  const { data, error } = useQuery({
    ...read<{ a: Place; b: Place; diff: Diff; next: [string[], string[]] }>("compare", { a, b }),
    enabled: isChosen,
  });
  return (
    <div className="page">
      <h1>Compare</h1>
      <div className="pickers">
        <Picker side="a" title="From" place={a} next={data?.next[0]} />
        <IconButton
          label="Swap the sides"
          Icon={ArrowLeftRight}
          onClick={() => adjust({ ...sideOf("a", b), ...sideOf("b", a) })}
        />
        <Picker side="b" title="To" place={b} next={data?.next[1]} />
      </div>
      {!isChosen ? (
        <Empty title="Name a thread on each side" Icon={GitCompare} />
      ) : error ? (
        <Problem error={error} />
      ) : !data ? (
        <Loading />
      ) : data.diff.total ? (
        <>
          <h2>{counted(data.diff.total, "difference")}</h2>
          <Changes diff={data.diff} before={data.a} after={data.b} sideBySide />
        </>
      ) : (
        <Empty title="The two states are the same" Icon={Equal} />
      )}
    </div>
  );
}

function Picker({ side, title, place, next }: { side: Side; title: string; place: Place; next?: string[] }) {
  const { data } = useQuery({ ...read<HistoryPage>("history", { thread: place.thread }), enabled: !!place.thread });
  const steps = data?.steps ?? [];
  const choose = (changes: Partial<Place>) => adjust(sideOf(side, { ...place, namespace: "", id: "", ...changes }));
  return (
    <fieldset className="card stack" data-side={side} aria-label={title}>
      <div className="row">
        <b className="grow">{title}</b>
        {next && <span className="muted small clip">{next.length ? `Next: ${next.join(", ")}` : "No next node"}</span>}
        {place.thread && <a href={link("thread", { id: place.thread, ns: place.namespace, at: place.id })}>Open</a>}
      </div>
      <input
        key={place.thread}
        aria-label="Thread"
        placeholder="Thread id"
        defaultValue={place.thread}
        onBlur={({ target }) => target.value !== place.thread && choose({ thread: target.value })}
        onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
      />
      <select
        aria-label="Checkpoint"
        value={place.id && keyOf(place)}
        onChange={({ target }) => {
          const step = steps.find((one) => keyOf(one) === target.value);
          choose(step ? { namespace: step.namespace, id: step.id } : {});
        }}
      >
        <option value="">The latest checkpoint</option>
        {place.id && !steps.some((one) => keyOf(one) === keyOf(place)) && (
          <option value={keyOf(place)}>{place.id}</option>
        )}
        {steps.map((step) => (
          <option key={keyOf(step)} value={keyOf(step)}>
            {titleOf(step)} · {shortTime(step.time)} · {shortId(step.id)}
          </option>
        ))}
      </select>
    </fieldset>
  );
}
