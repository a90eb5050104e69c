/** A thread's open questions, each with the form that fits it. */

import { Check, CircleCheck, CirclePause, MessageSquare, Pencil, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type ApiError, token, useAction, useCanWrite } from "../api";
import type { Action, Decision, Question, ThreadDetail } from "../model";
import { Ago, Choice, ErrorLine } from "../ui/parts";
import { useStored } from "../ui/stored";
import { ValueTree } from "../ui/ValueTree";

interface Verdict {
  type?: Decision;
  message?: string;
  /** Only the arguments that were edited, so that the others keep their exact values. */
  edits?: Record<string, string>;
}

interface Draft {
  text: string;
  format: "text" | "json";
  verdicts: Verdict[];
}

const DECISIONS: Record<Decision, [title: string, icon: ReactNode, submit: string]> = {
  approve: ["Approve", <Check key="icon" />, "Send approval"],
  edit: ["Edit", <Pencil key="icon" />, "Approve with edits"],
  reject: ["Reject", <X key="icon" />, "Send rejection"],
  respond: ["Respond", <MessageSquare key="icon" />, "Send response"],
};

export function Questions({ thread }: { thread: ThreadDetail }) {
  // A refusal is kept here, because its question may close before the person has read who was first.
  const [refusal, setRefusal] = useState<ApiError | null>(null);
  return (
    <>
      {thread.questions.map((question) => {
        const key = JSON.stringify(["draft", thread.id, thread.head_id, question.id, question.digest]);
        return <Card key={key} draftKey={key} thread={thread} question={question} onRefusal={setRefusal} />;
      })}
      <ErrorLine error={refusal} />
    </>
  );
}

function Card(props: {
  draftKey: string;
  thread: ThreadDetail;
  question: Question;
  onRefusal: (error: ApiError | null) => void;
}) {
  const { draftKey, thread, question, onRefusal } = props;
  const { kind, actions, answer } = question;
  const [draft, setDraft] = useStored<Draft>(sessionStorage, draftKey, { text: "", format: "text", verdicts: [] });
  const [by, setBy] = useStored(localStorage, "name", "");
  const sending = useAction("answer", () => sessionStorage.removeItem(draftKey));
  const isOpen = useCanWrite() && !answer;
  const verdicts = actions.map((_, at) => draft.verdicts[at] ?? {});
  const only = verdicts.length === 1 && verdicts[0]?.type;

  function send() {
    onRefusal(null);
    const body = { thread: thread.id, revision: thread.revision, id: question.id, by: token() ? "" : by };
    sending.mutateAsync({ ...body, ...draft }).catch(onRefusal);
  }

  return (
    <form
      className="question stack"
      aria-label={`Question: ${question.title}`}
      data-answered={!!answer}
      onSubmit={(event) => {
        event.preventDefault();
        send();
      }}
    >
      <header className="row">
        {answer ? <CircleCheck /> : <CirclePause />}
        <b>
          {answer
            ? "Answered"
            : kind === "approval"
              ? "Approval needed"
              : kind === "breakpoint"
                ? "Paused"
                : "Answer needed"}
        </b>
        {question.node && <span className="muted clip">at {question.node}</span>}
      </header>
      {actions.map((action, at) => (
        <ActionForm
          // biome-ignore lint/suspicious/noArrayIndexKey: A decision answers the action at its own position.
          key={at}
          action={action}
          verdict={isOpen ? verdicts[at] : undefined}
          onChange={(verdict) => setDraft({ ...draft, verdicts: verdicts.with(at, verdict) })}
        />
      ))}
      {kind === "breakpoint" && <p>The run has stopped at a breakpoint, and asks nothing.</p>}
      {kind === "opaque" && (
        <p>The application stored this question with its own serializer, so only it can read it.</p>
      )}
      {kind === "other" && (
        <div className="asked">
          <ValueTree value={question.value} depth={2} />
        </div>
      )}
      {isOpen && (kind === "other" || kind === "opaque") && (
        <>
          <textarea
            aria-label="Your answer"
            required
            rows={3}
            className={draft.format === "json" ? "mono" : undefined}
            placeholder={draft.format === "json" ? '{"approved": true}' : "Write an answer"}
            value={draft.text}
            onChange={(event) => setDraft({ ...draft, text: event.target.value })}
          />
          <Choice
            label="Send as"
            options={[
              ["text", "Text"],
              ["json", "JSON"],
            ]}
            value={draft.format}
            onChange={(format) => setDraft({ ...draft, format })}
          />
        </>
      )}
      {isOpen && (
        <footer className="row wrap">
          <span className="muted small grow">Your application then resumes the run.</span>
          {!token() && (
            <input
              aria-label="Your name"
              placeholder="Your name"
              size={12}
              value={by}
              onChange={(event) => setBy(event.target.value)}
            />
          )}
          <button type="submit" className="primary" disabled={sending.isPending || verdicts.some((one) => !one.type)}>
            {only ? DECISIONS[only][2] : kind === "breakpoint" ? "Let it continue" : "Send answer"}
          </button>
        </footer>
      )}
      {answer && (
        <div className="stack" role="status">
          {kind !== "breakpoint" && <ValueTree value={answer.value} depth={4} />}
          <p className="muted">
            Answered by <b>{answer.by}</b> <Ago time={answer.time} />. The run goes on when the application resumes it.
          </p>
        </div>
      )}
    </form>
  );
}

/** Without a verdict it only shows the action. */
function ActionForm({
  action,
  verdict,
  onChange,
}: {
  action: Action;
  verdict?: Verdict;
  onChange: (verdict: Verdict) => void;
}) {
  const edits = new Map(Object.entries(verdict?.edits ?? {}));
  const isResponse = verdict?.type === "respond";
  return (
    <section className="action stack">
      <code className="tool-name">{action.name}</code>
      {action.description && <p className="text muted">{action.description}</p>}
      {action.arguments.length > 0 && (
        <dl>
          {action.arguments.map(({ name, text, is_text }) => (
            <div key={name}>
              <dt className="key">{name}</dt>
              <dd>
                {verdict?.type === "edit" ? (
                  <textarea
                    aria-label={is_text ? name : `${name}, as JSON`}
                    className="mono"
                    rows={Math.min(8, text.split("\n").length + Math.floor(text.length / 80))}
                    value={edits.get(name) ?? text}
                    onChange={(event) =>
                      onChange({ ...verdict, edits: { ...verdict.edits, [name]: event.target.value } })
                    }
                  />
                ) : (
                  <span className={is_text ? "text" : "scalar"}>{text}</span>
                )}
              </dd>
            </div>
          ))}
        </dl>
      )}
      {verdict && (
        <Choice
          label={`Decision on ${action.name}`}
          className="decisions"
          options={action.allowed.map((one) => [
            one,
            <>
              {DECISIONS[one][1]} {DECISIONS[one][0]}
            </>,
          ])}
          value={verdict.type}
          onChange={(type) => onChange({ ...verdict, type })}
        />
      )}
      {verdict && (isResponse || (verdict.type === "reject" && action.takes_reason)) && (
        <textarea
          aria-label={isResponse ? "Response" : "Reason"}
          placeholder={isResponse ? "What the agent is told" : "Tell the agent why (optional)"}
          required={isResponse}
          rows={2}
          value={verdict.message ?? ""}
          onChange={(event) => onChange({ ...verdict, message: event.target.value })}
        />
      )}
    </section>
  );
}
