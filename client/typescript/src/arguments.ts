/** Checks the arguments of public calls, which plain JavaScript can pass with any type. */
import { InvalidArgumentError } from "./errors.js";

/** A misspelled option must not be ignored: it may be the condition of a write, or the limit of a delete. */
export function checkOptions<T extends object>(call: string, options: T, known: readonly (keyof T)[]): void {
  const isObject = typeof options === "object" && options !== null && !Array.isArray(options);
  const unknown = isObject && Object.keys(options).find((name) => !known.includes(name as keyof T));
  if (unknown === undefined) return;
  const problem = isObject ? `has no option ${JSON.stringify(unknown)}` : "takes its options as an object";
  throw new InvalidArgumentError(`${call} ${problem}. Its options are ${known.join(", ")}.`);
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== "function") throw new InvalidArgumentError(`${name} must be a function.`);
}

export function count(option: string, value: number | undefined, most = 2 ** 31 - 1): number | undefined {
  if (value === undefined || (Number.isInteger(value) && value >= 0 && value <= most)) return value;
  throw new InvalidArgumentError(`${option} must be a whole number, from 0 to ${most}.`);
}

/** UTF-8 would make two names with different lone surrogates the same, and an empty one often stands for a default. */
export function text(name: string, value: unknown): string {
  if (typeof value === "string" && value && value.isWellFormed()) return value;
  throw new InvalidArgumentError(`${name} must be well-formed text that is not empty.`);
}

/** Text given for a list would otherwise be sent as a list of its characters. */
export function names(option: string, value: string[] | undefined): string[] | undefined {
  if (value === undefined || (Array.isArray(value) && value.every((name) => typeof name === "string"))) return value;
  throw new InvalidArgumentError(`${option} must be a list of text.`);
}
