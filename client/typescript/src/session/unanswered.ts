/** A write that got no answer may still land, at any time. So it is withdrawn before the thread's next run loads. */
import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import { OutcomeUnknownError, UnavailableError, UnimplementedError } from "../errors.js";
import type { Connection, Request, Response } from "../transport/connection.js";

type Write = "put" | "putWrites" | "delete" | "release";

const MOST_IN_ALL = 10_000;
const MOST_IN_A_THREAD = 100;

export class Unanswered {
  readonly #requestIds = new LRUCache<string, string[]>({ maxSize: MOST_IN_ALL, sizeCalculation: (ids) => ids.length });

  constructor(private readonly connection: Connection) {}

  /** Makes a write, and remembers it if it gets no answer. */
  async call<M extends Write>(name: M, request: Request<M> & { threadId: string }): Promise<Response<M>> {
    const [{ threadId }, requestId] = [request, randomUUID()];
    try {
      return await this.connection.call(name, { ...request, requestId });
    } catch (error) {
      if (error instanceof OutcomeUnknownError) {
        this.#requestIds.set(threadId, [...(this.#requestIds.get(threadId) ?? []), requestId].slice(-MOST_IN_A_THREAD));
      }
      throw error;
    }
  }

  /** Afterwards each has landed or never will. Returns the thread's revision by then, or 0 if there was none. */
  async withdraw(threadId: string): Promise<number> {
    const requestIds = this.#requestIds.get(threadId);
    if (!requestIds) return 0;
    const answer = await this.connection.call("withdraw", { threadId, requestIds }).catch((error) => {
      if (error instanceof UnimplementedError) return undefined;
      if (!(error instanceof UnavailableError)) throw error;
      throw new UnavailableError(`This run has not begun, since an earlier write may still land: ${error.message}`);
    });
    if (this.#requestIds.get(threadId) === requestIds) this.#requestIds.delete(threadId);
    return Number(answer?.revision ?? 0);
  }
}
