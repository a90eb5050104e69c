import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { checkFunction, checkOptions } from "../arguments.js";
import { type Duration, milliseconds, wireDuration } from "../durations.js";
import { LeaseHeldError, LeaseLostError, OutcomeUnknownError } from "../errors.js";
import type { Connection } from "../transport/connection.js";

export interface LeaseOptions {
  /** How long the thread stays held if this process dies. Default: 30 seconds. */
  ttl?: Duration;
  /** How long to wait for another holder. Default: not at all. */
  wait?: Duration;
  /** Shown to those who are refused. Default: the host's name and the process id. */
  holder?: string;
  /** Stops the waiting. */
  signal?: AbortSignal;
}

export interface Lease {
  /** Aborts, with a LeaseLostError, if the lease is lost. Pass it to the work, so that the work stops. */
  readonly signal: AbortSignal;
}

interface HeldLease {
  owner: Leases;
  threadId: string;
  id: string;
  lease: Lease;
}

/** A lease belongs to an async context and not to a client, because another request in the same process is another caller. */
const heldLeases = new AsyncLocalStorage<HeldLease[]>();

export class Leases {
  readonly #active = new WeakSet<HeldLease>();

  constructor(
    private readonly connection: Connection,
    private readonly flushThread: (threadId: string) => Promise<void>,
  ) {}

  /** The lease under which the calling code runs, or "". Work that outlives its lease still names it, and is refused. */
  idFor(threadId: string): string {
    return this.#find(threadId)?.id ?? "";
  }

  async hold<T>(threadId: string, work: (lease: Lease) => T | Promise<T>, options: LeaseOptions): Promise<T> {
    checkOptions("lease", options, ["ttl", "wait", "holder", "signal"]);
    checkFunction("The work under a lease", work);
    const outer = this.#find(threadId);
    if (outer && this.#active.has(outer)) return work(outer.lease);
    const ttlMs = milliseconds("ttl", options.ttl ?? 30_000);
    const holder = options.holder ?? `${hostname()}:${process.pid}`;
    const request = { threadId, leaseId: randomUUID(), ttl: wireDuration(ttlMs), holder };
    let askedAt = await this.#acquire(request, milliseconds("wait", options.wait ?? 0), options.signal);
    // A slow answer, such as one on a new connection, may have used the lease up.
    if (performance.now() - askedAt > ttlMs / 3) askedAt = await this.#acquire(request, 0);

    const [lost, done] = [new AbortController(), new AbortController()];
    const held = { owner: this, threadId, id: request.leaseId, lease: { signal: lost.signal } };
    this.#renew(request, ttlMs, askedAt, done.signal).catch((error) => done.signal.aborted || lost.abort(error));
    this.#active.add(held);
    try {
      options.signal?.throwIfAborted();
      return await heldLeases.run([...(heldLeases.getStore() ?? []), held], work, held.lease);
    } finally {
      this.#active.delete(held);
      await this.flushThread(threadId);
      done.abort();
      await this.#release(request, ttlMs);
    }
  }

  #find(threadId: string): HeldLease | undefined {
    return heldLeases.getStore()?.findLast((held) => held.owner === this && held.threadId === threadId);
  }

  /** Returns the time of the request that succeeded. The lease lasts at least its ttl from that time. */
  async #acquire(request: LeaseRequest, waitMs: number, signal?: AbortSignal): Promise<number> {
    const deadline = performance.now() + waitMs;
    for (let pause = 20; ; pause = Math.min(2 * pause, 500)) {
      signal?.throwIfAborted();
      const askedAt = performance.now();
      try {
        await this.connection.call("acquireLease", request);
        return askedAt;
      } catch (error) {
        if (error instanceof OutcomeUnknownError) await this.#release(request, 1_000);
        const left = deadline - performance.now();
        if (!(error instanceof LeaseHeldError) || left <= 0) throw error;
        await sleep(Math.min(left, pause * (0.5 + Math.random())));
      }
    }
  }

  /** Ends only by throwing: when the work is done, the lease is lost, or the server may have given it to another. */
  async #renew(request: LeaseRequest, ttlMs: number, acquiredAt: number, done: AbortSignal): Promise<never> {
    let [lastsUntil, due] = [acquiredAt + ttlMs, acquiredAt + ttlMs / 3];
    for (let cause: unknown; ; ) {
      await sleep(Math.max(0, Math.min(due, lastsUntil) - performance.now()), undefined, { signal: done });
      const askedAt = performance.now();
      if (askedAt >= lastsUntil) throw new LeaseLostError("The lease could not be renewed in time.", { cause });
      try {
        // A renewal that hangs must leave time for another.
        const timeoutMs = Math.min(ttlMs / 3, lastsUntil - askedAt, this.connection.timeoutMs);
        await this.connection.call("acquireLease", { ...request, renew: true }, timeoutMs);
        [lastsUntil, due, cause] = [askedAt + ttlMs, askedAt + ttlMs / 3, undefined];
      } catch (error) {
        if (error instanceof LeaseLostError) throw error;
        [due, cause] = [performance.now() + ttlMs / 10, error];
      }
    }
  }

  /** A lease that cannot be given back runs out, so a failure here must not hide the work's own outcome. */
  async #release({ threadId, leaseId }: LeaseRequest, timeoutMs: number): Promise<void> {
    await this.connection.call("releaseLease", { threadId, leaseId }, Math.min(timeoutMs, 5_000)).catch(() => {});
  }
}

interface LeaseRequest {
  threadId: string;
  leaseId: string;
  ttl: ReturnType<typeof wireDuration>;
  holder: string;
}
