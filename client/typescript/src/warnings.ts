import { LRUCache } from "lru-cache";

/** It is bounded, because a topic can name a key of the user's state. */
export const warned = new LRUCache<string, true>({ max: 1_000 });

/** Emits one process warning for each topic, however often its cause recurs. */
export function warnOnce(topic: string, message: string): void {
  if (warned.has(topic)) return;
  warned.set(topic, true);
  process.emitWarning(message, "CheckpointdWarning");
}
