import { InvalidArgumentError } from "./errors.js";

/** Milliseconds, or text such as "30d" or "1h30m". */
export type Duration = number | string;

const UNITS: Record<string, number> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3, d: 86400e3, w: 604800e3 };
const TERM = /(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*/gy;
const LONGEST = 100 * 365 * 86400e3;

export function milliseconds(option: string, duration: Duration): number {
  let total = duration === "0" ? 0 : duration;
  if (typeof total === "string") {
    const terms = [...total.trim().matchAll(TERM)];
    const complete = terms.length > 0 && terms.map(([term]) => term).join("") === total.trim();
    if (complete) total = terms.reduce((sum, [, count, unit]) => sum + Number(count) * (UNITS[unit ?? ""] ?? 0), 0);
  }
  if (typeof total === "number" && total >= 0 && total <= LONGEST) return total;
  throw new InvalidArgumentError(`${option} must be milliseconds, or text such as "90s" or "30d", up to 100 years.`);
}

export function wireDuration(total: number): { seconds: bigint; nanos: number } {
  return { seconds: BigInt(Math.floor(total / 1000)), nanos: Math.floor((total % 1000) * 1e6) };
}
