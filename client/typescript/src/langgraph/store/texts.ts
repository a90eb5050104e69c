/**
 * The texts that are embedded for an item. They are those of LangGraph for Python, whose paths and spelling differ from
 * those of LangGraph.js, so that an item has the same vectors whichever language wrote it.
 */
type Json = string | number | boolean | null | Json[] | JsonMap;
type JsonMap = { [key: string]: Json };

const STEP = /\[[^\]]*\]?|\{[^}]*\}?|[^.[{]+/g;
const stepsOf = (path: string): string[] => path.match(STEP) ?? [];
const isMap = (value: Json): value is JsonMap => typeof value === "object" && value !== null && !Array.isArray(value);

/** Each text at these paths of a JSON value, once. */
export function textsToEmbed(json: string, paths: string[]): string[] {
  const value: Json = JSON.parse(json);
  const found = paths.flatMap((path) => follow(value, path === "$" ? [] : stepsOf(path)));
  return [...new Set(found.filter((one) => one !== null).map(textOf))];
}

function follow(value: Json, [step, ...rest]: string[]): Json[] {
  if (step === undefined) return [value];
  if (!/^\{.*\}$/s.test(step)) return children(value, step).flatMap((child) => follow(child, rest));
  // A selection such as {title,author.name} ends the path, and holds only names.
  const selected = step
    .slice(1, -1)
    .split(",")
    .map((one) => stepsOf(one.trim()))
    .filter((names) => names.length);
  return selected.flatMap((names) => names.reduce((found, name) => found.flatMap((one) => field(one, name)), [value]));
}

function children(value: Json, step: string): Json[] {
  if (step === "*") return typeof value === "object" ? Object.values(value ?? {}) : [];
  if (!/^\[.*\]$/s.test(step)) return field(value, step);
  if (!Array.isArray(value)) return [];
  if (step === "[*]") return value;
  return /^\[\s*[+-]?\d+\s*\]$/.test(step) ? [value.at(Number(step.slice(1, -1))) ?? null] : [];
}

function field(value: Json, name: string): Json[] {
  return isMap(value) && Object.hasOwn(value, name) ? [value[name] as Json] : [];
}

function textOf(value: Json): string {
  if (typeof value === "boolean") return value ? "True" : "False";
  return typeof value === "string" ? value : dump(value);
}

/** As Python's `json.dumps` with sorted keys. */
function dump(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(dump).join(", ")}]`;
  if (isMap(value)) {
    const byCodePoint = Object.entries(value).sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    return `{${byCodePoint.map(([key, child]) => `${JSON.stringify(key)}: ${dump(child)}`).join(", ")}}`;
  }
  const isSmall = typeof value === "number" && value !== 0 && Math.abs(value) < 1e-4;
  return isSmall ? value.toExponential().replace(/e-(\d)$/, "e-0$1") : JSON.stringify(value);
}
