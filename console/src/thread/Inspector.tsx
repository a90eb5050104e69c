/** What the selected checkpoint holds. */

import type { UseQueryResult } from "@tanstack/react-query";
import { ChevronLeft, ChevronRight, CircleAlert, Equal, History, Info, Lock, Pencil, Scissors } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type ApiError, useCanWrite } from "../api";
import { dateTime, duration, nodeNames, pathText, shortId } from "../format";
import { Questions } from "../inbox/Questions";
import { adjust, type Parameters } from "../location";
import type { Path, Step, StepDetail, ThreadDetail } from "../model";
import { Changes } from "../ui/Changes";
import { Choice, CopyButton, Empty, IconButton, Loading, Problem } from "../ui/parts";
import { ValueTree } from "../ui/ValueTree";
import { ConversationView } from "./Conversation";
import { KeyHistory } from "./KeyHistory";
import { StepActions } from "./steering/Actions";
import { Fork } from "./steering/Fork";
import { GoOn } from "./steering/GoOn";
import { keyOf, levelOf, placeOf, type Steps, titleOf } from "./steps";

const contentTab = (tab: string, detail?: StepDetail): string =>
  tab === "changes" || tab === "state" ? tab : detail && !detail.conversation && !tab ? "state" : "conversation";

/** A narrow screen shows one pane at a time, so there the history and the graph are tabs too. */
export function Tabs(props: { tab: string; detail?: StepDetail; className: string; withPanes?: boolean }) {
  const { tab, detail, className, withPanes } = props;
  const count = detail?.diff?.total;
  const options: [string, ReactNode][] = [
    ["conversation", withPanes ? "Chat" : "Conversation"],
    ["changes", <>Changes {!!count && !withPanes && <span className="count quiet">{count}</span>}</>],
    ["state", "State"],
  ];
  if (withPanes) options.unshift(["history", "History"], ["graph", "Graph"]);
  return (
    <Choice
      label="View"
      className={`tabs ${className}`}
      options={options}
      value={options.some(([name]) => name === tab) ? tab : contentTab(tab, detail)}
      onChange={(tab) => adjust({ tab, key: "" })}
    />
  );
}

interface Props {
  thread: ThreadDetail;
  steps: Steps;
  detail: UseQueryResult<StepDetail, ApiError>;
  parameters: Parameters;
  onSelect: (step: { namespace: string; id: string }) => void;
  onBack?: () => void;
  onForward?: () => void;
}

export function Inspector({ thread, steps, detail, parameters, onSelect, onBack, onForward }: Props) {
  const { data, error, isPlaceholderData } = detail;
  const step = data?.step;
  const took = step && steps.took(step);
  const isHead = step?.id === thread.head_id;
  return (
    <section className="pane inspector" aria-label="Checkpoint" aria-busy={isPlaceholderData} data-id={step?.id}>
      <header className="step-bar">
        <IconButton label="Previous step" Icon={ChevronLeft} disabled={!onBack} onClick={onBack} />
        <IconButton label="Next step" Icon={ChevronRight} disabled={!onForward} onClick={onForward} />
        {step && (
          <>
            <div className="grow">
              <h2 className="clip">{[...levelOf(step.namespace), titleOf(step)].join(" › ")}</h2>
              <div className="muted small clip" title={dateTime(step.time)}>
                {isHead ? (
                  "Latest"
                ) : (
                  <button type="button" className="link" onClick={() => adjust({ ns: "", at: "", graph: "" })}>
                    Go to the latest
                  </button>
                )}
                {data.tasks > 1 && ` · ${data.tasks} tasks at once`}
                {took !== undefined && ` · took ${duration(took)}`}
                {step.next.length > 0 && ` · next: ${nodeNames(step.next)}`}
              </div>
            </div>
            <StepActions thread={thread} steps={steps} detail={data} />
          </>
        )}
      </header>
      <Tabs className="wide-only" tab={parameters.tab ?? ""} detail={data} />
      {data ? (
        <Content thread={thread} steps={steps} detail={data} parameters={parameters} onSelect={onSelect} />
      ) : error ? (
        <Problem error={error}>
          {parameters.at && (
            <button type="button" onClick={() => adjust({ ns: "", at: "" })}>
              Go to the latest checkpoint
            </button>
          )}
        </Problem>
      ) : (
        <Loading />
      )}
    </section>
  );
}

function Content(props: Pick<Props, "thread" | "steps" | "parameters" | "onSelect"> & { detail: StepDetail }) {
  const { thread, steps, detail, parameters, onSelect } = props;
  const { step, conversation, diff } = detail;
  const place = placeOf(thread.id, step);
  const tab = contentTab(parameters.tab ?? "", detail);
  const canFork = useCanWrite() && !step.namespace;
  const [editing, setEditing] = useState<{ detail: StepDetail; path: Path }>();
  const isHead = step.id === thread.head_id;

  const showHistory = (path: Path) => (
    <IconButton
      label={`History of ${pathText(path)}`}
      Icon={History}
      onClick={() => adjust({ key: JSON.stringify(path) })}
    />
  );
  const tools = (path: Path) => (
    <>
      {showHistory(path)}
      {canFork && (
        <IconButton
          label={`Edit ${pathText(path)} in a fork`}
          Icon={Pencil}
          onClick={() => setEditing({ detail, path })}
        />
      )}
    </>
  );
  const whatFollows = (
    <>
      {detail.failures.map((failure) => (
        <div key={`${failure.nodes}${failure.text}`} className="note stack tight" data-status="failed">
          <b className="row">
            <CircleAlert /> {failure.nodes.join(" or ") || "A node"} failed after this step
          </b>
          <code className="text">{failure.text}</code>
        </div>
      ))}
      {isHead && <Questions thread={thread} />}
      {isHead && !thread.questions.length && needsRun(thread, step) && <GoOn thread={thread} step={step} />}
    </>
  );
  const notes = (
    <>
      {detail.opaque && (
        <p className="note row">
          <Lock /> The application stored some values with its own serializer, so only it can read them.
        </p>
      )}
      {detail.rebuilt.length > 0 && (
        <p className="muted small row">
          <Info /> Rebuilt from writes, without the graph's reducer: {detail.rebuilt.join(", ")}
        </p>
      )}
    </>
  );

  if (parameters.key) {
    const path: Path = JSON.parse(parameters.key);
    return (
      <KeyHistory
        key={parameters.key}
        thread={thread}
        tip={steps.tip(step)}
        selected={step}
        path={path}
        onSelect={onSelect}
      />
    );
  }
  if (tab === "conversation") {
    return (
      <ConversationView
        place={place}
        conversation={conversation}
        line={steps.line(step)}
        onSelect={onSelect}
        top={notes}
      >
        {!!diff?.keys.filter((key) => key !== "messages").length && (
          <button type="button" className="changed" onClick={() => adjust({ tab: "changes" })}>
            <span className="clip">
              This step changed <b>{diff.keys.filter((key) => key !== "messages").join(", ")}</b>
            </span>
            <ChevronRight />
          </button>
        )}
        {whatFollows}
      </ConversationView>
    );
  }
  return (
    <section className="scroll stack padded" aria-label={tab === "state" ? "State" : "Changes"} tabIndex={0}>
      {tab === "state" && !conversation && whatFollows}
      {notes}
      {tab === "state" ? (
        <>
          <ValueTree value={detail.state} source={{ place, path: [] }} tools={tools} />
          <details>
            <summary>About this checkpoint</summary>
            <p className="row muted">
              <code>{shortId(step.id)}</code> <CopyButton label="Copy the checkpoint's id" text={step.id} />
              {dateTime(step.time)} · {step.runtime || "plain client"}
            </p>
            <ValueTree value={detail.metadata} />
          </details>
        </>
      ) : !diff ? (
        <Empty title="The step before this one has been pruned" Icon={Scissors}>
          <p>So there is nothing to compare it with. Its state is whole.</p>
        </Empty>
      ) : diff.total ? (
        <Changes
          key={keyOf(step)}
          diff={diff}
          before={{ ...place, id: step.parent_id ?? "" }}
          after={place}
          tools={({ path }) => showHistory(path.slice(0, typeof path[1] === "number" ? 1 : undefined))}
        />
      ) : (
        <Empty title="This step changed no value" Icon={Equal} />
      )}
      {editing && <Fork thread={thread} steps={steps} {...editing} onClose={() => setEditing(undefined)} />}
    </section>
  );
}

/** Otherwise a thread with next nodes may well be running. */
const needsRun = (thread: ThreadDetail, head: Step): boolean =>
  thread.status === "failed" || head.restored || thread.forked_from?.[1] === head.id;
