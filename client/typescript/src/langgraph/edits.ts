/** A restore can change the values or the next nodes, and leaves LangGraph's own channels as they were. */
import { type Checkpoint, INTERRUPT, TASKS } from "@langchain/langgraph-checkpoint";
import { BRANCH, targetOf } from "./tasks.js";

/** LangGraph takes any value as the trigger of an ordinary node, and only this form as that of a deferred one. */
const due = () => [null, true];

/** Makes those channels agree with the edit. */
export function followEdit(checkpoint: Checkpoint, picked: string[] | undefined): void {
  const { channel_values: channels, channel_versions: versions, versions_seen: seen } = checkpoint;
  const known = Object.values(versions);
  const count = known.reduce((most: number, one) => Math.max(most, Number.parseInt(String(one), 10)), 0) + 1;
  const version = typeof known[0] === "number" ? count : `${String(count).padStart(32, "0")}.0`;
  if (picked) {
    for (const channel of Object.keys(channels)) {
      if (channel === TASKS || targetOf(channel) !== undefined) delete channels[channel];
    }
    for (const node of picked) [channels[BRANCH + node], versions[BRANCH + node]] = [due(), version];
  }
  for (const channel of Object.keys(channels)) versions[channel] ??= version;
  // A resume marks only the graph's own channels as seen. A new key, or an old node's trigger, would pause it for ever.
  seen[INTERRUPT] = { ...versions };
}
