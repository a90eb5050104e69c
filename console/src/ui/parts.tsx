/** The small parts that every view uses. */

import { Check, CircleAlert, Copy, type LucideIcon } from "lucide-react";
import { type ButtonHTMLAttributes, Component, type ReactNode, useEffect, useState } from "react";
import type { ApiError, Reason } from "../api";
import { dateTime, duration } from "../format";
import { link } from "../location";
import type { Status } from "../model";

export const STATUS_TITLES: Record<Status, string> = {
  interrupted: "Interrupted",
  failed: "Failed",
  unfinished: "Unfinished",
  finished: "Finished",
};

export const StatusPill = ({ status }: { status: Status | null }) => (
  <span className="pill" data-status={status}>
    {status ? STATUS_TITLES[status] : "Empty"}
  </span>
);

export const Labels = ({ labels, view = "threads" }: { labels: Record<string, string>; view?: string }) =>
  Object.entries(labels).map(([name, value]) => (
    <a key={name} className="chip" href={link(view, { labels: JSON.stringify([[name, value]]) })} title={value}>
      <span className="muted">{name}</span> <span className="clip">{value}</span>
    </a>
  ));

export function Ago({ time }: { time: number }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 20_000);
    return () => clearInterval(timer);
  }, []);
  return <time title={dateTime(time)}>{now - time < 60_000 ? "just now" : `${duration(now - time)} ago`}</time>;
}

type ButtonProps = { label: string; Icon: LucideIcon } & ButtonHTMLAttributes<HTMLButtonElement>;

export const IconButton = ({ label, Icon, ...rest }: ButtonProps) => (
  <button type="button" className="icon" aria-label={label} title={label} {...rest}>
    <Icon />
  </button>
);

/** Its label gives way to its icon on a narrow screen. */
export const ToolButton = ({ label, Icon, ...rest }: ButtonProps) => (
  <button type="button" aria-label={label} title={label} {...rest}>
    <Icon /> <span className="wide-only">{label}</span>
  </button>
);

export function CopyButton({ label, text }: { label: string; text: string }) {
  const [copied, setCopied] = useState(false);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  // A browser gives no clipboard to a page that came over plain HTTP from another machine.
  return (
    isSecureContext && (
      <IconButton label={label} Icon={copied ? Check : Copy} onClick={copy} onBlur={() => setCopied(false)} />
    )
  );
}

export function Choice<T extends string>(props: {
  label: string;
  options: [T, ReactNode][];
  value: T | undefined;
  onChange: (value: T) => void;
  className?: string;
}) {
  return (
    <fieldset className={props.className ?? "segments"} aria-label={props.label}>
      {props.options.map(([value, title]) => (
        <button key={value} type="button" aria-pressed={value === props.value} onClick={() => props.onChange(value)}>
          {title}
        </button>
      ))}
    </fieldset>
  );
}

export const Empty = ({ title, Icon, children }: { title: string; Icon?: LucideIcon; children?: ReactNode }) => (
  <div className="empty">
    {Icon && <Icon />}
    <h2>{title}</h2>
    {children}
  </div>
);

export const Loading = () => (
  <div className="empty loading" role="status">
    Loading…
  </div>
);

const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

const PROBLEMS: Partial<Record<Reason, [title: string, advice: string]>> = {
  unavailable: ["Waiting for the server", "Check that it is running. This page goes on by itself when it is back."],
  damaged: ["This data is damaged", "Other threads are not affected. Import this one from a backup, or delete it."],
  not_found: ["This is not there", "It may have been pruned or deleted, or have expired."],
};

export function Problem({ error, children }: { error: ApiError; children?: ReactNode }) {
  const [title, advice] = PROBLEMS[error.reason] ?? ["This could not be shown", ""];
  return (
    <Empty title={title} Icon={CircleAlert}>
      <p>{sentence(error.message)}</p>
      {advice && <p>{advice}</p>}
      {children}
    </Empty>
  );
}

export const ErrorLine = ({ error }: { error: ApiError | null }) =>
  error && (
    <p className="note" data-status="failed" role="alert">
      {sentence(error.message)}
    </p>
  );

/** Keeps a fault in one view from blanking the page. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  override render() {
    if (!this.state.error) return this.props.children;
    return (
      <Empty title="This view could not be drawn" Icon={CircleAlert}>
        <p>{this.state.error.message}</p>
        <p>
          Check the page's address, or read the thread with <code>checkpointd show</code>.
        </p>
      </Empty>
    );
  }
}
