/** How the checkpoints of a thread hang together. */

import type { DrawnStep, Place, Step } from "../model";

export const START = "__start__";
export const END = "__end__";

export const keyOf = ({ namespace, id }: { namespace: string; id: string }): string => JSON.stringify([namespace, id]);

export const placeOf = (thread: string, { namespace, id }: Step): Place => ({ thread, namespace, id });

/** The nodes that lead to a subgraph. Its namespace also has the id of each task, and a count if it is called twice. */
export const levelOf = (namespace: string): string[] =>
  namespace
    .split("|")
    .map((part) => part.replace(/:.*/s, ""))
    .filter((part) => !/^\d*$/.test(part));

export function titleOf(step: Step): string {
  if (step.restored) return step.run_id ? "Edited" : "Restored";
  if (step.nodes.includes(START)) return "Start";
  if (step.nodes.length) return step.nodes.join(" + ");
  return step.next.includes(START) ? "Input" : step.runtime ? "State updated" : "State saved";
}

export class Steps {
  readonly #indexes = new Map<string, number>();
  readonly #children = new Map<Step, DrawnStep[]>();

  /** They come in the order in which they are drawn, where a checkpoint's latest branch is its last. */
  constructor(readonly all: DrawnStep[]) {
    for (const [at, step] of all.entries()) {
      this.#indexes.set(keyOf(step), at);
      const parent = this.parent(step);
      if (parent) this.#children.set(parent, [...this.children(parent), step]);
    }
  }

  indexOf = (place: { namespace: string; id: string }): number => this.#indexes.get(keyOf(place)) ?? -1;

  find = (place: { namespace: string; id: string }): DrawnStep | undefined => this.all[this.indexOf(place)];

  parent = (step: Step) => (step.parent_id ? this.find({ namespace: step.namespace, id: step.parent_id }) : undefined);

  children = (step: Step): DrawnStep[] => this.#children.get(this.find(step) ?? step) ?? [];

  /** The step and its ancestors, oldest first. */
  line(step: Step): Step[] {
    const line = new Set([step]);
    for (let at = this.parent(step); at && !line.has(at); at = this.parent(at)) line.add(at);
    return [...line].reverse();
  }

  /** Where the latest branch through this step ends. */
  tip(step: Step): Step {
    let tip = step;
    for (let child = this.children(tip).at(-1); child; child = this.children(tip).at(-1)) tip = child;
    return tip;
  }

  /** In milliseconds. Between two runs the thread has only waited. */
  took(step: Step): number | undefined {
    const parent = this.parent(step);
    const isTimed = parent && step.run_id && parent.run_id === step.run_id && step.nodes.some((one) => one !== START);
    return isTimed ? Math.max(0, step.time - parent.time) : undefined;
  }

  /** It has next nodes, and yet its run went no further. */
  isStop(step: Step): boolean {
    const children = this.children(step);
    const wentOn = children.some((child) => child.run_id === step.run_id);
    return step.next.length > 0 && !wentOn && !(step.restored && children.length > 0);
  }
}
