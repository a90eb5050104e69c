import type { UseMutationResult } from "@tanstack/react-query";
import { X } from "lucide-react";
import { type ReactNode, useEffect, useId, useRef } from "react";
import type { ApiError } from "../api";
import { ErrorLine, IconButton } from "./parts";

interface Props {
  title: string;
  onClose: () => void;
  children: ReactNode;
  /** Makes it a form, which calls `action` with `body`. */
  submit?: {
    label: string;
    action: Pick<UseMutationResult<unknown, ApiError, object>, "error" | "isPending"> & { mutate(body: object): void };
    body: object;
    danger?: boolean;
  };
}

export function Dialog({ title, onClose, children, submit }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  const isStale = submit?.action.error?.reason === "conflict";
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          submit?.action.mutate(submit.body);
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        {isStale ? (
          <p className="note" data-status="failed" role="alert">
            It has changed since you saw it, so nothing was done. Close this, and look at it again.
          </p>
        ) : (
          submit && <ErrorLine error={submit.action.error} />
        )}
        {submit && (
          <footer className="row">
            <span className="grow" />
            <button type="button" onClick={close}>
              Cancel
            </button>
            <button
              type="submit"
              className={submit.danger ? "danger" : "primary"}
              disabled={submit.action.isPending || isStale}
            >
              {submit.label}
            </button>
          </footer>
        )}
        <IconButton label="Close" Icon={X} className="icon close" onClick={close} />
      </form>
    </dialog>
  );
}
