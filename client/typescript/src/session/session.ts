/** What a Client and a saver share: the connection, and what they know of each thread. */

import type { Checkpoint, Thread } from "../contract.js";
import { DataLossError, InvalidArgumentError, UnimplementedError } from "../errors.js";
import {
  CONNECTION_OPTIONS,
  Connection,
  type ConnectionOptions,
  type Request,
  type Response,
} from "../transport/connection.js";
import { Claims } from "./claims.js";
import { Leases } from "./leases.js";
import { Outbox } from "./outbox.js";
import { Incoming } from "./sharing.js";
import { Unanswered } from "./unanswered.js";
import { ValueCache } from "./value-cache.js";

export interface ClientOptions extends ConnectionOptions {
  /** The most memory for values that the server is known to hold. Default: 128 MiB. */
  cacheBytes?: number;
}

export const CLIENT_OPTIONS = [...CONNECTION_OPTIONS, "cacheBytes"] as const;

/** A checkpoint as the server sent it. `incoming` gives the bytes of its values. */
export interface Fetched {
  checkpoint: Checkpoint;
  incoming: Incoming;
}

/** The one rule for thread ids. UTF-8 would make two ids with different lone surrogates the same. */
export function threadIdOf(value: unknown): string {
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return String(value);
  if (typeof value === "string" && value && value.isWellFormed()) return value;
  throw new InvalidArgumentError("A thread id must be an integer, or well-formed text that is not empty.");
}

function stateOf({ values, runtimeValues }: Checkpoint) {
  return [...Object.values(runtimeValues), ...Object.values(values)];
}

export class Session {
  readonly connection: Connection;
  readonly cacheBytes: number;
  readonly unanswered: Unanswered;
  readonly outbox: Outbox;
  readonly leases: Leases;
  readonly claims: Claims;
  readonly #cache: ValueCache;

  constructor(address: string | undefined, options: ClientOptions) {
    this.cacheBytes = options.cacheBytes ?? 128 * 1024 * 1024;
    if (!Number.isSafeInteger(this.cacheBytes) || this.cacheBytes < 0) {
      throw new InvalidArgumentError("cacheBytes must be a whole number of bytes.");
    }
    this.connection = new Connection(address, options);
    this.#cache = new ValueCache(this.cacheBytes);
    this.unanswered = new Unanswered(this.connection);
    this.outbox = new Outbox(this.connection, this.#cache, this.unanswered);
    this.leases = new Leases(this.connection, (threadId) => this.outbox.flushThread(threadId));
    this.claims = new Claims(this.connection);
  }

  async close(): Promise<void> {
    await this.outbox.close();
    await this.claims.close();
    await this.connection.close();
  }

  async get(threadId: string, request: Request<"get">): Promise<{ revision: number; headId: string; found?: Fetched }> {
    const incoming = new Incoming(this.#cache, threadId);
    const answer = await this.connection.call("get", { ...request, threadId, sharing: incoming.sharing } as never);
    const { checkpoint, headId } = answer;
    incoming.define(answer.definitions);
    if (checkpoint) {
      const written = checkpoint.writes.flatMap((task) => task.writes.flatMap((write) => write.value ?? []));
      incoming.keep([...written, ...stateOf(checkpoint)]);
    }
    return { revision: Number(answer.revision), headId, found: checkpoint && { checkpoint, incoming } };
  }

  /** Reads a page only when it is asked for, and holds nothing open in between. */
  async *list(
    threadId: string,
    request: Request<"list">,
    limit = Infinity,
  ): AsyncGenerator<Fetched & { revision: number }> {
    for (let pageToken = "", left = limit; left > 0; ) {
      const incoming = new Incoming(this.#cache, threadId);
      const page = { threadId, pageToken, pageSize: Math.min(Math.ceil(left), 100), sharing: incoming.sharing };
      const answer = await this.connection.call("list", { ...request, ...page } as never);
      incoming.define(answer.definitions);
      const last = answer.checkpoints.at(-1);
      // The next page is then spelled in terms of this one.
      if (last && answer.nextPageToken) incoming.keep(stateOf(last));
      for (const checkpoint of answer.checkpoints) yield { checkpoint, incoming, revision: Number(answer.revision) };
      left -= answer.checkpoints.length;
      pageToken = answer.nextPageToken;
      if (!pageToken) return;
    }
  }

  async *deltas(threadId: string, request: Request<"listDeltas">): AsyncGenerator<Fetched> {
    let pageToken = "";
    do {
      const incoming = new Incoming(this.#cache, threadId);
      const page = { threadId, pageToken, sharing: incoming.sharing };
      const answer = await this.connection.call("listDeltas", { ...request, ...page } as never);
      incoming.define(answer.definitions);
      const last = answer.ancestors.at(-1);
      if (last) incoming.keep(stateOf(last));
      for (const checkpoint of answer.ancestors) yield { checkpoint, incoming };
      pageToken = answer.nextPageToken;
    } while (pageToken);
  }

  /** A damaged thread hides no other: the listing gives all the rest, and then throws a DataLossError. */
  async *threads(request: Request<"listThreads">, limit = Infinity): AsyncGenerator<Thread> {
    let damaged = 0;
    for (let pageToken = request.pageToken ?? "", left = limit; left > 0; ) {
      const answer = await this.#threadsPage({
        ...request,
        pageToken,
        pageSize: Math.min(Math.ceil(left), 100),
      } as never);
      yield* answer.threads;
      damaged += answer.damagedCount;
      left -= answer.threads.length;
      pageToken = answer.nextPageToken;
      if (!pageToken) break;
    }
    if (!damaged) return;
    throw new DataLossError(
      `The listing left out ${damaged} damaged ${damaged === 1 ? "thread" : "threads"}. ` +
        "Restore the database from a backup, or delete each damaged thread by its id.",
    );
  }

  async #threadsPage(request: Request<"listThreads">): Promise<Response<"listThreads">> {
    try {
      return await this.connection.call("listThreads", request);
    } catch (damage) {
      if (!(damage instanceof DataLossError) || request.threadId) throw damage;
      return this.connection.call("listThreads", { ...request, skipDamaged: true } as never).catch((error) => {
        throw error instanceof UnimplementedError ? damage : error;
      });
    }
  }

  async delete(threadId: string, expectedRevision?: bigint): Promise<boolean> {
    await this.outbox.flushThread(threadId);
    const condition = { expectedRevision, leaseId: this.leases.idFor(threadId) };
    const { deleted } = await this.unanswered.call("delete", { threadId, condition });
    this.#cache.forget(threadId);
    return deleted;
  }
}
