/** A thread's row, and the changes to it that travel with a write. */
import { durationMs, type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { count } from "./arguments.js";
import type * as contract from "./contract.js";
import { type Duration, milliseconds, wireDuration } from "./durations.js";
import { isPlainObject } from "./encoding/types.js";
import { InvalidArgumentError } from "./errors.js";
import type { Changes } from "./session/outbox.js";
import { type Session, threadIdOf } from "./session/session.js";
import type { Request } from "./transport/connection.js";

export type ThreadId = string | number;

const STATUSES = [undefined, "unfinished", "interrupted", "failed", "finished"] as const;
export type Status = NonNullable<(typeof STATUSES)[number]>;

const SCOPES = ["ancestors", "minimal", "thread"] as const;

export interface Thread {
  id: string;
  revision: number;
  labels: Record<string, string>;
  status?: Status;
  headId?: string;
  next: string[];
  createdAt: Date;
  updatedAt: Date;
  expiresAt?: Date;
  /** Its own time to live, in milliseconds. */
  ttl?: number;
  keepLast?: number;
  sizeBytes: number;
  checkpointCount: number;
  forkedFrom?: { threadId: string; checkpointId: string };
  generation: number;
  /** The text of the last message, cut short. */
  preview: string;
  /** Checkpoint ids, by name. */
  tags: Record<string, string>;
  /** When the latest answer at this head was given. */
  answeredAt?: Date;
  /** While it is there, nothing of the thread is removed. */
  hold?: { reason: string; by: string; createdAt: Date };
  /** Only in `listThreads`, which goes on after this row if it is given as `after`. */
  cursor?: string;
}

export interface ThreadChanges {
  /** Labels to add or replace. */
  labels?: Record<string, string>;
  /** How long the thread lives after each write. 0 exempts it from the server's default. */
  ttl?: Duration;
  /** How many checkpoints to keep in each namespace. 0 keeps all. */
  keepLast?: number;
}

export const CHANGES = ["labels", "ttl", "keepLast"] as const;

export interface ForkOptions extends Pick<ThreadChanges, "labels"> {
  /** The checkpoint with its ancestors (the default), only what it needs, or the whole thread. */
  scope?: (typeof SCOPES)[number];
}

export function wireStatus(status: Status | undefined): contract.Status {
  if (STATUSES.includes(status)) return STATUSES.indexOf(status);
  throw new InvalidArgumentError(`A status is one of ${STATUSES.slice(1).join(", ")}.`);
}

export const statusOf = (status: contract.Status): Status | undefined => STATUSES[status];

/** Converts a time that the server always sets. */
export const dateOf = (time: Timestamp | undefined) => (time ? timestampDate(time) : new Date(0));

export function wireLabels(labels: Record<string, string> = {}): Record<string, string> {
  if (isPlainObject(labels) && Object.values(labels).every((value) => typeof value === "string")) return { ...labels };
  throw new InvalidArgumentError("labels must be a plain object whose values are text.");
}

export function wireChanges({ labels, ttl, keepLast }: ThreadChanges): Changes {
  const retention = {
    ttl: ttl === undefined ? undefined : wireDuration(milliseconds("ttl", ttl)),
    keepLast: count("keepLast", keepLast),
  };
  return { labels: wireLabels(labels), retention };
}

export function threadOf(thread: contract.Thread | undefined): Thread {
  if (!thread) throw new TypeError("The server's answer has no thread.");
  const { createTime, updateTime, expireTime, retention, forkedFrom, hold } = thread;
  return {
    id: thread.threadId,
    revision: Number(thread.revision),
    labels: thread.labels,
    status: statusOf(thread.status),
    headId: thread.headId || undefined,
    next: thread.next,
    createdAt: dateOf(createTime),
    updatedAt: dateOf(updateTime),
    expiresAt: expireTime && timestampDate(expireTime),
    ttl: retention?.ttl && durationMs(retention.ttl),
    keepLast: retention?.keepLast,
    sizeBytes: Number(thread.sizeBytes),
    checkpointCount: Number(thread.checkpointCount),
    forkedFrom: forkedFrom && { threadId: forkedFrom.threadId, checkpointId: forkedFrom.checkpointId },
    generation: thread.generation,
    preview: thread.preview,
    tags: thread.tags,
    answeredAt: thread.answerTime && timestampDate(thread.answerTime),
    hold: hold && { reason: hold.reason, by: hold.by, createdAt: dateOf(hold.createTime) },
  };
}

export async function fork(
  session: Session,
  source: ThreadId,
  target: ThreadId,
  options: ForkOptions & { checkpointId?: string; generation?: number },
): Promise<Thread> {
  const scope = SCOPES.indexOf(options.scope ?? "ancestors");
  if (scope < 0) throw new InvalidArgumentError(`A fork's scope is one of ${SCOPES.join(", ")}.`);
  const { checkpointId, generation } = options;
  const threadId = threadIdOf(source);
  const request: Request<"fork"> = { threadId, targetThreadId: threadIdOf(target), checkpointId, generation, scope };
  await session.outbox.flushThread(threadId);
  return threadOf((await session.connection.call("fork", { ...request, changes: wireChanges(options) })).thread);
}
