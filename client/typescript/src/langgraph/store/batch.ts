/** Runs a batch in order. All its operations are checked and embedded before the first is sent. */
import { toBinary } from "@bufbuild/protobuf";
import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import type { IndexConfig, Operation, SearchItem } from "@langchain/langgraph-checkpoint";
import { type Item, ItemKeySchema, ItemWriteSchema } from "../../contract.js";
import { InvalidArgumentError } from "../../errors.js";
import type { Connection } from "../../transport/connection.js";
import { type Settings, type Step, stepOf, type Unembedded } from "./steps.js";

const ITEMS_IN_A_REQUEST = 500;
const REQUEST_BYTES = 3 << 20;
const LARGEST_PAGE = 10_000;

/** The batch of one caller, which ends at its first error. */
export async function runBatch(
  connection: Connection,
  settings: Settings,
  operations: Operation[],
): Promise<unknown[]> {
  const steps = operations.map((operation) => stepOf(operation, settings));
  await embed(steps, settings.index);
  const results: unknown[] = [];
  for (const some of byCall(steps)) results.push(...(await send(connection, some)));
  return results;
}

/** The operations of several callers. One that fails has a rejected promise for its result, and harms no other. */
export async function runMerged(
  connection: Connection,
  settings: Settings,
  operations: Operation[],
): Promise<unknown[]> {
  const [results, errors] = [new Map<Step, unknown>(), new Map<Step, unknown>()];
  const checked = await Promise.allSettled(operations.map(async (operation) => stepOf(operation, settings)));
  const steps = checked.flatMap((one) => (one.status === "fulfilled" ? [one.value] : []));

  async function together(some: Step[], work: (some: Step[]) => Promise<void>, mayRepeat: (error: unknown) => boolean) {
    try {
      await work(some);
    } catch (error) {
      for (const step of some) {
        if (some.length > 1 && mayRepeat(error)) await together([step], work, mayRepeat);
        else errors.set(step, error);
      }
    }
  }

  async function sendAndKeep(some: Step[]) {
    const found = await send(connection, some);
    for (const [position, step] of some.entries()) results.set(step, found[position]);
  }

  await together(
    steps,
    (some) => embed(some, settings.index),
    () => true,
  );
  for (const some of byCall(steps.filter((step) => !errors.has(step)))) {
    // The server checks a whole request before it stores any of it.
    await together(some, sendAndKeep, (error) => error instanceof InvalidArgumentError);
  }
  return checked.map((one) => {
    if (one.status === "rejected") return Promise.reject(one.reason);
    return errors.has(one.value) ? Promise.reject(errors.get(one.value)) : results.get(one.value);
  });
}

async function embed(steps: Step[], index: IndexConfig | undefined): Promise<void> {
  if (!index) return;
  const { dims, embeddings } = index;

  async function fill(waiting: Unembedded, vectorsOf: (texts: string[]) => Promise<number[][]>) {
    const texts = [...new Set(waiting.map(([text]) => text))];
    const vectors = texts.length ? await vectorsOf(texts) : [];
    if (vectors.length !== texts.length) {
      throw new InvalidArgumentError(`The embedding model gave ${vectors.length} vectors for ${texts.length} texts.`);
    }
    const wrong = vectors.find((vector) => dims !== undefined && vector.length !== dims);
    if (wrong) {
      throw new InvalidArgumentError(
        `The embedding model gave ${wrong.length} dimensions, and the index has dims: ${dims}.`,
      );
    }
    const byText = new Map(texts.map((text, position) => [text, Array.from(vectors[position] ?? [], Math.fround)]));
    for (const [text, embedding] of waiting) embedding.values = byText.get(text) ?? [];
  }

  await fill(
    steps.flatMap((step) => step.documents ?? []),
    (texts) => embeddings.embedDocuments(texts),
  );
  await fill(
    steps.flatMap((step) => step.queries ?? []),
    (texts) => Promise.all(texts.map((text) => embeddings.embedQuery(text))),
  );
}

/** Steps that go in one call. An empty `namespace` or `kind` matches no other. */
interface Part {
  steps: Step[];
  bytes: number;
  namespace: string;
  kind: string;
}

/**
 * Neighbouring writes to one namespace share a call if they fit in one, so that they are atomic. Beyond that,
 * neighbouring gets share a call, and so do neighbouring writes that have no condition.
 */
function byCall(steps: Step[]): Step[][] {
  if (steps.length === 1) return [steps];
  return joined(joined(steps.map(partOf), "namespace"), "kind").map((part) => part.steps);
}

function partOf(step: Step): Part {
  const part = { steps: [step], bytes: 0, namespace: "", kind: "" };
  if (step.kind === "get") {
    return { ...part, bytes: toBinary(ItemKeySchema, step.message).length, kind: `get ${step.refresh}` };
  }
  if (step.kind !== "write") return part;
  return {
    ...part,
    bytes: toBinary(ItemWriteSchema, step.message).length,
    namespace: JSON.stringify(step.message.change.value?.namespace),
    kind: step.message.expectedRevision === undefined ? "write" : "",
  };
}

function joined(parts: Part[], by: "namespace" | "kind"): Part[] {
  const calls: Part[] = [];
  for (const part of parts) {
    const last = calls.at(-1);
    if (
      last?.[by] &&
      last[by] === part[by] &&
      last.steps.length + part.steps.length <= ITEMS_IN_A_REQUEST &&
      last.bytes + part.bytes <= REQUEST_BYTES
    ) {
      last.steps.push(...part.steps);
      last.bytes += part.bytes;
      last.kind &&= part.kind;
    } else calls.push(part);
  }
  return calls;
}

/** Takes the steps of one call, and gives a result for each. */
async function send(connection: Connection, steps: Step[]): Promise<unknown[]> {
  const first = steps[0] as Step;
  switch (first.kind) {
    case "get": {
      const keys = (steps as (typeof first)[]).map((step) => step.message);
      const { items } = await connection.call("getItems", { keys, refresh: first.refresh });
      return items.map((item) => (item.revision ? itemOf(item) : null));
    }
    case "write":
      await connection.call("writeItems", { writes: (steps as (typeof first)[]).map((step) => step.message) });
      return steps.map(() => undefined);
    case "search": {
      const found = await pages(
        first.limit,
        (page) => connection.call("searchItems", { ...first.message, ...page }),
        (page) => page.items,
      );
      return [found.map(itemOf)];
    }
    case "list": {
      const found = await pages(
        first.limit,
        (page) => connection.call("listNamespaces", { ...first.message, ...page }),
        (page) => page.namespaces,
      );
      return [found.map((row) => row.labels)];
    }
  }
}

async function pages<Page extends { nextPageToken: string }, Row>(
  limit: number,
  call: (page: { pageSize: number; pageToken: string }) => Promise<Page>,
  rowsOf: (page: Page) => Row[],
): Promise<Row[]> {
  const found: Row[] = [];
  for (let pageToken = ""; found.length < limit; ) {
    const page = await call({ pageSize: Math.min(limit - found.length, LARGEST_PAGE), pageToken });
    found.push(...rowsOf(page));
    pageToken = page.nextPageToken;
    if (!pageToken) break;
  }
  return found;
}

function itemOf({
  namespace,
  key,
  value,
  createTime,
  updateTime,
  revision,
  score,
}: Item): SearchItem & { revision: number } {
  const [createdAt, updatedAt] = [timestampDate(createTime as Timestamp), timestampDate(updateTime as Timestamp)];
  const item = { namespace, key, value: JSON.parse(value), createdAt, updatedAt, revision: Number(revision) };
  return score === undefined ? item : { ...item, score };
}
