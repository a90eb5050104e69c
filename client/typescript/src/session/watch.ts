/** The stream Watch, which goes on by itself when its server restarts. */
import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import type { Thread, WatchResponse } from "../contract.js";
import { CheckpointdError, InvalidArgumentError, UnavailableError } from "../errors.js";
import type { Connection, Request } from "../transport/connection.js";
import { warnOnce } from "../warnings.js";

const REMEMBERED_ROWS = 100_000;
/** An open stream keeps Node.js alive. So one whose reader stays away is closed, and opened again at the next read. */
const UNREAD_MS = 1_000;

/** A map's order does not survive the wire, so it must not count. */
function digestOf(row: Thread | undefined): string {
  const sorted = row && { ...row, labels: Object.entries(row.labels).sort(), tags: Object.entries(row.tags).sort() };
  const text = JSON.stringify([sorted], (_, value) => (typeof value === "bigint" ? String(value) : value));
  return createHash("sha256").update(text).digest("base64");
}

/**
 * Gives each row that differs from the last for its thread, and undefined for a thread that is gone. Until the first
 * answer the client's timeout holds, so that a wrong address is an error. Then it never gives up.
 */
export async function* watch(
  connection: Connection,
  request: Request<"watch">,
  signal?: AbortSignal,
): AsyncGenerator<Thread | undefined> {
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new InvalidArgumentError("signal must be an AbortSignal.");
  }
  if (connection.isClosed) throw new CheckpointdError("The client is closed.");
  const given = new LRUCache<string, string>({ maxSize: REMEMBERED_ROWS, sizeCalculation: () => 1 });
  const changes = ({ gone, threads }: WatchResponse) =>
    (gone ? [undefined] : threads).filter((row) => {
      const [id, digest] = [row?.threadId ?? request.threadId ?? "", digestOf(row)];
      return given.get(id) !== digest && given.set(id, digest);
    });
  let [hasBegun, pause, deadline] = [false, 50, performance.now() + connection.timeoutMs];
  while (!connection.isClosed) {
    signal?.throwIfAborted();
    const { answers, cancel } = connection.watch(request);
    let timer = hasBegun ? undefined : setTimeout(cancel, deadline - performance.now());
    signal?.addEventListener("abort", cancel);
    try {
      for await (const answer of answers) {
        clearTimeout(timer);
        timer = setTimeout(cancel, UNREAD_MS).unref();
        [hasBegun, pause] = [true, 50];
        for (const row of changes(answer)) {
          signal?.throwIfAborted();
          if (connection.isClosed) return;
          yield row;
        }
        clearTimeout(timer);
        deadline = performance.now() + connection.timeoutMs;
      }
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof UnavailableError)) throw error;
      if (performance.now() + pause >= deadline) {
        if (!hasBegun) throw error;
        warnOnce("watch", `${error.message} The watch is tried again until it is back.`);
      }
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
    if (!connection.isClosed) await sleep(pause * (0.5 + Math.random() / 2));
    pause = Math.min(2 * pause, 1_000);
  }
}
