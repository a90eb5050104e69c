/** The buttons that steer a thread. A dialog keeps the thread as it was shown, and its action is conditional on that. */

import { useMutation } from "@tanstack/react-query";
import { Download, GitCompare, GitFork, RotateCcw, Settings2, ShieldCheck, Tag, Trash2, Undo2, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { send, useAction, useCanHold, useCanWrite } from "../../api";
import { sideOf } from "../../compare/Compare";
import { counted } from "../../format";
import { adjust, go } from "../../location";
import type { Step, StepDetail, Thread, ThreadDetail } from "../../model";
import { Dialog } from "../../ui/Dialog";
import { ErrorLine, IconButton, ToolButton } from "../../ui/parts";
import { placeOf, type Steps, titleOf } from "../steps";
import { Fork } from "./Fork";
import { Hold } from "./Hold";
import { Settings } from "./Settings";

type Closing = { onClose: () => void };

function useDialog(): [ReactNode, (dialog: ReactNode) => void, () => void] {
  const [dialog, show] = useState<ReactNode>();
  return [dialog, show, () => show(undefined)];
}

export function ThreadActions({ thread }: { thread: Thread }) {
  const [dialog, show, close] = useDialog();
  const [canWrite, canHold] = [useCanWrite(), useCanHold()];
  const exporting = useMutation({
    mutationFn: async () => {
      const href = URL.createObjectURL(await (await send("export", { thread: thread.id })).blob());
      Object.assign(document.createElement("a"), { href, download: `${thread.id.slice(0, 100)}.ckpt` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
  });
  return (
    <>
      {canWrite && thread.head_id && (
        <ToolButton label="Undo" Icon={Undo2} onClick={() => show(<Undo thread={thread} onClose={close} />)} />
      )}
      {canWrite && (
        <ToolButton
          label="Settings"
          Icon={Settings2}
          onClick={() => show(<Settings thread={thread} onClose={close} />)}
        />
      )}
      <ToolButton label="Export" Icon={Download} disabled={exporting.isPending} onClick={() => exporting.mutate()} />
      {canHold && (
        <ToolButton
          label={thread.hold ? "Lift hold" : "Hold"}
          Icon={ShieldCheck}
          onClick={() => show(<Hold thread={thread} onClose={close} />)}
        />
      )}
      {canWrite && !thread.hold && (
        <ToolButton
          label="Delete"
          Icon={Trash2}
          onClick={() => show(<Delete id={thread.id} thread={thread} onClose={close} />)}
        />
      )}
      {dialog}
      {exporting.error && (
        <Dialog title="The thread was not exported" onClose={exporting.reset}>
          <ErrorLine error={exporting.error} />
        </Dialog>
      )}
    </>
  );
}

export function StepActions({ thread, steps, detail }: { thread: ThreadDetail; steps: Steps; detail: StepDetail }) {
  const [dialog, show, close] = useDialog();
  const { step } = detail;
  const canSteer = useCanWrite() && !step.namespace;
  const place = placeOf(thread.id, step);
  const isHead = step.id === thread.head_id;
  const sides = isHead
    ? { ...sideOf("a", { ...place, id: step.parent_id ?? "" }), ...sideOf("b", place) }
    : { ...sideOf("a", place), ...sideOf("b", { ...place, id: "" }) };
  return (
    <div className="row tight">
      <IconButton label="Compare" Icon={GitCompare} onClick={() => go("compare", sides)} />
      {canSteer && (
        <>
          <IconButton
            label="Tag"
            Icon={Tag}
            onClick={() => show(<Tags thread={thread} step={step} onClose={close} />)}
          />
          {!isHead && (
            <ToolButton
              label="Restore"
              Icon={RotateCcw}
              onClick={() => show(<Restore thread={thread} step={step} onClose={close} />)}
            />
          )}
          <ToolButton
            label="Fork"
            className="primary"
            Icon={GitFork}
            onClick={() => show(<Fork thread={thread} steps={steps} detail={detail} onClose={close} />)}
          />
        </>
      )}
      {dialog}
    </div>
  );
}

export function DeleteDamaged({ id }: { id: string }) {
  const [dialog, show, close] = useDialog();
  return (
    useCanWrite() && (
      <>
        <button type="button" onClick={() => show(<Delete id={id} onClose={close} />)}>
          <Trash2 /> Delete
        </button>
        {dialog}
      </>
    )
  );
}

const toLatest = (onClose: () => void) => () => {
  adjust({ ns: "", at: "", key: "", graph: "" });
  onClose();
};

function Undo({ thread, onClose }: { thread: Thread } & Closing) {
  const action = useAction("undo", toLatest(onClose));
  const body = { thread: thread.id, revision: thread.revision };
  return (
    <Dialog title="Undo the last run?" onClose={onClose} submit={{ label: "Undo the run", action, body }}>
      <p>The thread goes back to its state before that run. The run stays in the history, so you can restore it.</p>
      <p className="muted">No node runs, and what the run's tools did is not taken back.</p>
    </Dialog>
  );
}

function Restore({ thread, step, onClose }: { thread: Thread; step: Step } & Closing) {
  const action = useAction("restore", toLatest(onClose));
  const body = { thread: thread.id, revision: thread.revision, id: step.id };
  return (
    <Dialog title="Restore this checkpoint?" onClose={onClose} submit={{ label: "Restore it", action, body }}>
      <p>
        The state after <b>{titleOf(step)}</b> becomes the thread's latest. What came after it stays in the history.
      </p>
      <p className="muted">No node runs, and what the later steps' tools did is not taken back.</p>
    </Dialog>
  );
}

function Tags({ thread, step, onClose }: { thread: Thread; step: Step } & Closing) {
  const [text, setText] = useState("");
  const name = text.trim();
  const tags = new Map(Object.entries(thread.tags));
  const [action, removal] = [useAction("tag", onClose), useAction("untag", onClose)];
  const body = { thread: thread.id, id: step.id, name, expected: tags.get(name) ?? "" };
  const label = tags.has(name) ? "Move the tag here" : "Add the tag";
  return (
    <Dialog title="Tag this checkpoint" onClose={onClose} submit={{ label, action, body }}>
      <label className="field">
        Name
        <input required value={text} placeholder="before refund" onChange={(event) => setText(event.target.value)} />
      </label>
      <p className="muted">A tagged checkpoint can be found by its name, and is never pruned.</p>
      <div className="chips">
        {[...tags].map(
          ([name, id]) =>
            id === step.id && (
              <button
                key={name}
                type="button"
                className="chip tag"
                aria-label={`Remove the tag ${name}`}
                onClick={() => removal.mutate({ thread: thread.id, name, expected: id })}
              >
                <Tag /> <span className="clip">{name}</span> <X />
              </button>
            ),
        )}
      </div>
      <ErrorLine error={removal.error} />
    </Dialog>
  );
}

function Delete({ id, thread, onClose }: { id: string; thread?: Thread } & Closing) {
  const action = useAction("delete", () => go("threads"));
  const body = { thread: id, revision: thread?.revision ?? null };
  return (
    <Dialog
      title="Delete this thread?"
      onClose={onClose}
      submit={{ label: "Delete for good", action, body, danger: true }}
    >
      <p>
        This erases <code>{id}</code>
        {thread && ` with its ${counted(thread.checkpoint_count, "checkpoint")}`}, and cannot be undone. Its forks stay.
      </p>
    </Dialog>
  );
}
