import type { Path } from "./model";

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(power ? 2 : 3))} ${["B", "kB", "MB", "GB"][power]}`;
}

export function duration(milliseconds: number): string {
  const seconds = milliseconds / 1000;
  if (seconds < 1) return milliseconds < 1 ? "<1 ms" : `${Math.round(milliseconds)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 86400 ? `${Math.floor(seconds / 3600)} h` : counted(Math.floor(seconds / 86400), "day");
}

const DATE_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY_TIME = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export const dateTime = (time: number): string => DATE_TIME.format(time);

export const shortTime = (time: number): string =>
  (new Date(time).toDateString() === new Date().toDateString() ? TIME : DAY_TIME).format(time);

/** LangGraph's ids begin with the time, so it is their end that tells them apart. */
export const shortId = (id: string): string => (id.length > 12 ? id.slice(-8) : id);

export const pathText = (path: Path): string =>
  path.map((part, at) => (typeof part === "number" ? `[${part}]` : at ? `.${part}` : part)).join("");

export const nodeNames = (nodes: string[]): string =>
  nodes.map((node) => (node === "__start__" ? "the input" : node)).join(", ");
