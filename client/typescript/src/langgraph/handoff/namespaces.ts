/**
 * A subgraph's namespace holds its task's id, which Python and JavaScript derive differently. It is stored under the
 * name given by the language that first ran it, and the other language goes on under that same name.
 */
import { LRUCache } from "lru-cache";
import type { Session } from "../../session/session.js";
import { within } from "../tasks.js";

/** A subgraph's saves can overtake their owner's, so a search goes on past the owner, within these bounds. */
const [LEAST_SEARCHED, MOST_SEARCHED] = [100, 2_000];

type LazyName = () => Promise<string>;

const key = (threadId: string, namespace: string) => JSON.stringify([threadId, namespace]);

/** A node's second and later calls of a subgraph get `|1`, `|2` and so on after the task's namespace. */
function splitCounter(namespace: string): [string, string] {
  const parts = namespace.split("|");
  const end = parts.findLastIndex((part) => !/^\d+$/.test(part)) + 1;
  const task = parts.slice(0, end).join("|");
  return [task, namespace.slice(task.length)];
}

/** Task ids are hashes of their checkpoint's id, so nothing here can go stale. */
export class Namespaces {
  /** For the tasks of checkpoints that were read: what Python calls their namespace. */
  readonly #python = new LRUCache<string, LazyName>({ max: 50_000 });
  /** The namespaces that turned out to be stored under Python's name. */
  readonly #adopted = new LRUCache<string, string>({ max: 50_000 });

  constructor(private readonly session: Session) {}

  /** Notes a task that may have been started already, by either language. */
  noteTask(threadId: string, parent: string, name: string, id: string, pythonId: (parent: string) => Promise<string>) {
    const pythonParent = this.#pythonName(threadId, parent);
    this.#python.set(key(threadId, within(parent, `${name}:${id}`)), async () => {
      const namespace = await pythonParent();
      return within(namespace, `${name}:${await pythonId(namespace)}`);
    });
  }

  pythonName(threadId: string, namespace: string): Promise<string> {
    return this.#pythonName(threadId, namespace)();
  }

  /** The name under which to read it. Only the tasks of a checkpoint that was read cost a look at the server. */
  async resolve(threadId: string, namespace: string): Promise<string> {
    if (!namespace || this.#adopted.has(key(threadId, namespace))) return this.stored(threadId, namespace);
    if (!this.#python.has(key(threadId, splitCounter(namespace)[0]))) return namespace;
    if (await this.#exists(threadId, namespace)) return namespace;
    const python = await this.pythonName(threadId, namespace);
    if (!(await this.#exists(threadId, python))) return namespace;
    this.#adopted.set(key(threadId, namespace), python);
    return python;
  }

  /** The name under which to write it. A run reads a namespace before it writes there. */
  stored(threadId: string, namespace: string): string {
    return (namespace && this.#adopted.get(key(threadId, namespace))) || namespace;
  }

  /** The id, other than ours, of a task that has started a subgraph in this node, under this checkpoint. */
  async startedBy(threadId: string, node: string, checkpointId: string, ourId: string): Promise<string | undefined> {
    let [searched, isPast] = [0, false];
    for await (const { checkpoint } of this.session.list(threadId, { omitState: true }, MOST_SEARCHED)) {
      const [task] = splitCounter(checkpoint.namespace);
      const id = task.slice(node.length + 1);
      if (checkpoint.owner?.checkpointId === checkpointId && task === `${node}:${id}` && id !== ourId) return id;
      isPast ||= checkpoint.id === checkpointId;
      if (++searched >= LEAST_SEARCHED && isPast) break;
    }
    return undefined;
  }

  async #exists(threadId: string, namespace: string): Promise<boolean> {
    return !(await this.session.list(threadId, { namespace, omitState: true }, 1).next()).done;
  }

  #pythonName(threadId: string, namespace: string): LazyName {
    const [task, counter] = splitCounter(namespace);
    const known = this.#python.get(key(threadId, task));
    return async () => (known ? (await known()) + counter : namespace);
  }
}
