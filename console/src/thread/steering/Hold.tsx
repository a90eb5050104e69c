import { useState } from "react";
import { useAction } from "../../api";
import type { Thread } from "../../model";
import { Dialog } from "../../ui/Dialog";

/** Places a hold, or lifts the one that the thread has. */
export function Hold({ thread: { id, hold }, onClose }: { thread: Thread; onClose: () => void }) {
  const [reason, setReason] = useState(hold?.reason ?? "");
  const action = useAction(hold ? "lift-hold" : "hold", onClose);
  const body = { thread: id, reason };
  return hold ? (
    <Dialog title="Lift the hold?" onClose={onClose} submit={{ label: "Lift the hold", action, body, danger: true }}>
      <p>
        <b>{hold.by}</b> placed it for <b>{hold.reason}</b>. Without it, the thread can expire and be deleted again.
      </p>
    </Dialog>
  ) : (
    <Dialog title="Put this thread on hold" onClose={onClose} submit={{ label: "Place the hold", action, body }}>
      <label className="field">
        Reason
        <input required value={reason} placeholder="case 77" onChange={(event) => setReason(event.target.value)} />
      </label>
      <p className="muted">Nothing of it expires or can be removed until an admin lifts the hold. Its runs go on.</p>
    </Dialog>
  );
}
