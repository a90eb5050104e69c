import { InvalidArgumentError } from "./errors.js";

/** Milliseconds, or text such as "30d", "1h30m" or "2 weeks". */
export type Duration = number | string;

const DAY = 86400e3;
const SPELLINGS = {
  "y yr yrs year years": 365 * DAY,
  "mo month months": 30 * DAY,
  "w wk wks week weeks": 7 * DAY,
  "d day days": DAY,
  "h hr hrs hour hours": 3600e3,
  "m min mins minute minutes": 60e3,
  "s sec secs second seconds": 1e3,
  "ms msec millisecond milliseconds": 1,
};
const UNITS = new Map(Object.entries(SPELLINGS).flatMap(([all, size]) => all.split(" ").map((one) => [one, size])));
const TERM = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)[\s,]*/giy;
const ISO_8601 = /^P((?:[\d.]+[YMWD])*)(?:T((?:[\d.]+[HMS])+))?$/i;
const LONGEST = 100 * 365 * DAY;

function parse(given: string): number {
  const [iso, date = "", time = ""] = ISO_8601.exec(given) ?? [];
  const text = iso ? date.replace(/m/gi, "mo") + time.toLowerCase() : given;
  const terms = [...text.matchAll(TERM)];
  if (!text || terms.map(([term]) => term).join("") !== text) return text === "0" ? 0 : NaN;
  // A lone capital M is a month to some and a minute to others, and as a TTL the wrong guess would erase threads.
  const size = (unit = "") => (unit === "M" ? NaN : (UNITS.get(unit.toLowerCase()) ?? NaN));
  return terms.reduce((sum, [, count, unit]) => sum + Number(count) * size(unit), 0);
}

export function milliseconds(option: string, duration: Duration): number {
  const total = typeof duration === "string" ? parse(duration.trim()) : duration;
  if (typeof total === "number" && total >= 0 && total <= LONGEST) return total;
  throw new InvalidArgumentError(`${option} must be milliseconds, or text such as "90s" or "30d", up to 100 years.`);
}

export function wireDuration(total: number): { seconds: bigint; nanos: number } {
  return { seconds: BigInt(Math.floor(total / 1000)), nanos: Math.floor((total % 1000) * 1e6) };
}
