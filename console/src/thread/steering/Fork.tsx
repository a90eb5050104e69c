import { useQuery } from "@tanstack/react-query";
import { Pencil, X } from "lucide-react";
import { useMemo, useState } from "react";
import { fixed, useAction } from "../../api";
import { nodeNames, pathText } from "../../format";
import { go } from "../../location";
import type { Path, Place, StepDetail, ThreadDetail } from "../../model";
import { Dialog } from "../../ui/Dialog";
import { ErrorLine, IconButton } from "../../ui/parts";
import { ValueTree } from "../../ui/ValueTree";
import { shapeOf } from "../graph/shape";
import { END, placeOf, START, type Steps, titleOf } from "../steps";

/** It has no text until the person has changed it. */
interface Edit {
  path: Path;
  text?: string;
}

interface Props {
  thread: ThreadDetail;
  steps: Steps;
  detail: StepDetail;
  /** A value to edit from the start. */
  path?: Path;
  onClose: () => void;
}

export function Fork({ thread, steps, detail, path, onClose }: Props) {
  const { step } = detail;
  const place = placeOf(thread.id, step);
  const [target, setTarget] = useState(() => `${thread.id}-fork-${Date.now().toString(36).slice(-4)}`);
  const [edits, setEdits] = useState<Edit[]>(path ? [{ path }] : []);
  const [next, setNext] = useState("null");
  const action = useAction("fork", (row) => go("thread", { id: row.id }));
  const nodes = useMemo(() => shapeOf([], thread.graph, steps.all).nodes, [thread.graph, steps]);
  const changed = edits.filter((edit) => edit.text !== undefined);
  const body = { ...place, target, edits: changed, next: JSON.parse(next) };
  const without = (path: Path) => edits.filter((edit) => JSON.stringify(edit.path) !== JSON.stringify(path));

  return (
    <Dialog title={`Fork after ${titleOf(step)}`} onClose={onClose} submit={{ label: "Create the fork", action, body }}>
      <p className="muted">The fork is a thread of its own, and this one stays as it is. No node runs.</p>
      <div className="columns">
        <label className="field">
          New thread id
          <input required value={target} onChange={(event) => setTarget(event.target.value)} />
        </label>
        <label className="field">
          Next node
          <select value={next} onChange={(event) => setNext(event.target.value)}>
            <option value="null">As it is: {nodeNames(step.next) || "none"}</option>
            {nodes
              .filter((node) => node !== START && node !== END)
              .map((node) => (
                <option key={node} value={JSON.stringify([node])}>
                  {node}
                </option>
              ))}
            <option value="[]">None: end the run</option>
          </select>
        </label>
      </div>
      <fieldset className="field">
        <legend>Values</legend>
        <div className="values scroll">
          <ValueTree
            value={detail.state}
            source={{ place, path: [] }}
            tools={(path) => (
              <IconButton
                label={`Edit ${pathText(path)}`}
                Icon={Pencil}
                onClick={() => without(path).length === edits.length && setEdits([...edits, { path }])}
              />
            )}
          />
        </div>
      </fieldset>
      {edits.map((edit, at) => (
        <EditField
          key={JSON.stringify(edit.path)}
          place={place}
          edit={edit}
          onChange={(text) => setEdits(edits.with(at, { ...edit, text }))}
          onRemove={() => setEdits(without(edit.path))}
        />
      ))}
      {changed.some((edit) => detail.rebuilt.includes(String(edit.path[0]))) && (
        <p className="note">This value was rebuilt without the graph's reducer. The fork gets it as you see it here.</p>
      )}
    </Dialog>
  );
}

function EditField(props: { place: Place; edit: Edit; onChange: (text: string) => void; onRemove: () => void }) {
  const { place, edit, onChange, onRemove } = props;
  const { data, error } = useQuery(
    fixed<{ text: string; is_text: boolean }>("editable", { ...place, path: edit.path }),
  );
  const name = pathText(edit.path);
  const text = edit.text ?? data?.text ?? "";
  return (
    <div className="field">
      <div className="row">
        <code className="clip">{name}</code>
        <span className="muted small grow">{data && (data.is_text ? "text" : "JSON")}</span>
        <IconButton label={`Leave ${name} as it is`} Icon={X} onClick={onRemove} />
      </div>
      {data && (
        <textarea
          // biome-ignore lint/a11y/noAutofocus: The person has just asked to edit this.
          autoFocus
          aria-label={`New value of ${name}`}
          className="mono"
          rows={Math.min(10, text.split("\n").length + Math.floor(text.length / 80))}
          value={text}
          onChange={(event) => onChange(event.target.value)}
        />
      )}
      <ErrorLine error={error} />
    </div>
  );
}
