/** The questions at which a thread waits, and their answers. */
import type * as contract from "./contract.js";
import { decode } from "./encoding/decoder.js";
import { inlineBytes } from "./session/sharing.js";
import { dateOf } from "./threads.js";

export interface Answer {
  value: unknown;
  by: string;
  createdAt: Date;
}

export interface Interrupt {
  /** The id that resumes it, in the runtime that asked. */
  id: string;
  /** The node of the root graph that asks, or whose subgraph does. */
  node: string;
  /** It is undefined for a static breakpoint. */
  value: unknown;
  answer?: Answer;
}

const decoded = (value: contract.Value | undefined) => value && decode(inlineBytes(value));

export function interruptOf({ id, node, value, answer }: contract.Interrupt): Interrupt {
  return {
    id,
    node,
    value: decoded(value),
    answer: answer && { value: decoded(answer.value), by: answer.by, createdAt: dateOf(answer.createTime) },
  };
}
