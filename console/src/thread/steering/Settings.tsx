import { Plus, X } from "lucide-react";
import { useState } from "react";
import { useAction } from "../../api";
import type { Thread } from "../../model";
import { Dialog } from "../../ui/Dialog";
import { IconButton } from "../../ui/parts";

export function Settings({ thread, onClose }: { thread: Thread; onClose: () => void }) {
  const old = { labels: Object.entries(thread.labels), ttl: thread.ttl ?? "", keep_last: thread.keep_last };
  const [draft, setDraft] = useState(old);
  const { labels } = draft;
  const setLabels = (labels: [string, string][]) => setDraft({ ...draft, labels });
  const action = useAction("settings", onClose);
  const isKept = (text: string) => old.labels.flat().includes(text);
  const tidy = labels
    .filter(([name, value]) => name || value)
    .map((pair) => pair.map((text) => (isKept(text) ? text : text.trim())));
  const body = { thread: thread.id, old, new: { ...draft, labels: tidy, ttl: draft.ttl.trim() } };
  return (
    <Dialog title="Labels and retention" onClose={onClose} submit={{ label: "Save", action, body }}>
      <fieldset className="field">
        <legend>Labels</legend>
        {labels.map(([name, value], at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: The name is being typed.
          <div key={at} className="row">
            <input
              className="grow"
              aria-label="Name"
              placeholder="Name"
              value={name}
              onChange={({ target }) => setLabels(labels.with(at, [target.value, value]))}
            />
            <input
              className="grow"
              aria-label="Value"
              placeholder="Value"
              value={value}
              onChange={({ target }) => setLabels(labels.with(at, [name, target.value]))}
            />
            <IconButton
              label={`Remove the label ${name}`}
              Icon={X}
              onClick={() => setLabels(labels.toSpliced(at, 1))}
            />
          </div>
        ))}
        <button type="button" className="link" onClick={() => setLabels([...labels, ["", ""]])}>
          <Plus /> Add a label
        </button>
      </fieldset>
      <div className="columns">
        <label className="field">
          Expire after
          <input
            placeholder="The server's default"
            value={draft.ttl}
            onChange={({ target }) => setDraft({ ...draft, ttl: target.value })}
          />
          <small className="muted">Such as 30d, from the last write. 0 is never.</small>
        </label>
        <label className="field">
          Checkpoints to keep
          <input
            type="number"
            min={0}
            placeholder="The server's default"
            value={draft.keep_last ?? ""}
            onChange={({ target }) => setDraft({ ...draft, keep_last: target.value ? Number(target.value) : null })}
          />
          <small className="muted">Older ones go for good, unless tagged. 0 keeps all.</small>
        </label>
      </div>
    </Dialog>
  );
}
