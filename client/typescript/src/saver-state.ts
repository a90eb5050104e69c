/** What the savers of a process know together. It is kept here because langgraph/ can be loaded twice: see build.js. */
import { AsyncLocalStorage } from "node:async_hooks";

/** The runs around the calling code. */
export const runScopes = new AsyncLocalStorage<unknown>();

/** The revision at which each snapshot's config was read. People compare and store configs, so it is kept outside. */
export const revisions = new WeakMap<object, number>();

/** What a read has left in a message for the next save. A user's input must not pick its message's class or fields. */
export const wasRead = new WeakSet<object>();
