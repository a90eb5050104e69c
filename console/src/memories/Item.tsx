import { useQuery } from "@tanstack/react-query";
import { Trash2 } from "lucide-react";
import { useState } from "react";
import { fixed, useAction, useCanWrite } from "../api";
import { dateTime } from "../format";
import type { Memory } from "../model";
import { Dialog } from "../ui/Dialog";
import { Loading, Problem } from "../ui/parts";

/** It is read once, so that an edit is conditional on the revision that the person began with. */
export function Item({ place, onClose }: { place: Pick<Memory, "namespace" | "key">; onClose: () => void }) {
  const { data, error } = useQuery({ ...fixed<(Memory & { text: string }) | null>("memory", place), gcTime: 0 });
  const [draft, setDraft] = useState<string>();
  const [isDeleting, setDeleting] = useState(false);
  const [edit, removal] = [useAction("edit-memory", onClose), useAction("delete-memory", onClose)];
  const canWrite = useCanWrite();
  const body = { ...place, revision: data?.revision, text: draft ?? data?.text };
  const submit = isDeleting
    ? { label: "Delete for good", action: removal, body, danger: true }
    : { label: "Save", action: edit, body };
  return (
    <Dialog
      title={isDeleting ? `Delete ${place.key}?` : place.key}
      onClose={onClose}
      submit={data && canWrite ? submit : undefined}
    >
      {data === undefined && (error ? <Problem error={error} /> : <Loading />)}
      {data === null && <p>This memory has been deleted, or has expired.</p>}
      {data && (
        <>
          <p className="muted">
            In {data.namespace.join(" / ")} · written {dateTime(data.updated_at)}
            {data.expires_at && ` · expires ${dateTime(data.expires_at)}`}
          </p>
          <textarea
            aria-label="Value, as JSON"
            className="mono"
            readOnly={!canWrite || isDeleting}
            rows={Math.min(18, data.text.split("\n", 18).length + 1)}
            value={draft ?? data.text}
            onChange={(event) => setDraft(event.target.value)}
          />
          {isDeleting ? (
            <p>The agent forgets this, and that cannot be undone.</p>
          ) : (
            canWrite && (
              <div className="row">
                <span className="muted small grow">After an edit, a search by meaning still goes by the old text.</span>
                <button type="button" onClick={() => setDeleting(true)}>
                  <Trash2 /> Delete
                </button>
              </div>
            )
          )}
        </>
      )}
    </Dialog>
  );
}
