import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import * as checkpointd from "../dist/index.js";
import { collect, gate, newClient, newRelay, newServer } from "./fixtures.js";

const { AlreadyExistsError, ConflictError, InvalidArgumentError, LeaseHeldError, LeaseLostError } = checkpointd;

test("the second of two requests that read one revision gets a conflict that names the current one", async () => {
  const [client, id] = [newClient(), randomUUID()];
  expect(await client.get(id)).toBeUndefined();
  const saved = await client.put(id, { pickup: "tomorrow" }, { expectedRevision: 0, metadata: { by: "ann" } });
  const changed = await client.put(id, { pickup: "friday" }, { expectedRevision: saved.revision });
  const refused = await client
    .put(id, { confirmed: true }, { expectedRevision: saved.revision })
    .catch((error) => error);
  expect(refused).toBeInstanceOf(ConflictError);
  expect(refused).toMatchObject({ revision: changed.revision, headId: changed.id });
  await expect(client.delete(id, { expectedRevision: saved.revision })).rejects.toThrow(ConflictError);
  expect(await client.get(id)).toMatchObject({ values: { pickup: "friday" }, parentId: saved.id });
  expect(await collect(client.list(id, { filter: { by: "ann" } }))).toMatchObject([{ id: saved.id }]);
});

test("threads are forked, labelled, listed, pruned, released and deleted", async () => {
  const [client, id, user] = [newClient(), randomUUID(), randomUUID()];
  const first = await client.put(id, { step: 1 }, { labels: { user }, next: ["review"] });
  await client.put(id, { step: 2 });
  expect(await client.fork(id, `${id}-b`, { checkpointId: first.id })).toMatchObject({ forkedFrom: { threadId: id } });
  await expect(client.fork(id, `${id}-b`)).rejects.toThrow(AlreadyExistsError);
  await expect(client.fork(randomUUID(), randomUUID())).rejects.toThrow(checkpointd.NotFoundError);
  expect(await collect(client.listThreads({ labels: { user }, status: "unfinished" }))).toMatchObject([
    { id: `${id}-b` },
  ]);
  expect(await client.updateThread(id, { ttl: "1h30m", removeLabels: ["user"] })).toMatchObject({ ttl: 5400e3 });
  expect(await collect(client.listThreads({ labels: { user } }))).toHaveLength(1);
  await client.fork(`${id}-b`, `${id}-c`);
  await client.fork(id, `${id}-d`);
  await expect(client.deleteThreads({ labels: {} })).rejects.toThrow(InvalidArgumentError);
  expect(await client.deleteThreads({ labels: { user } })).toBe(2);
  expect(await client.prune(id, { keepLast: 1, dryRun: true })).toBe(1);
  expect(await client.prune(id, { keepLast: 1 })).toBe(1);
  expect(await client.release(id)).toBe(1);
  expect(await client.get(id)).toBeUndefined();
  expect((await client.get(id, { generation: -1 })).values).toEqual({ step: 2 });
  expect([await client.delete(id), await client.delete(id)]).toEqual([true, false]);
  expect((await client.get(`${id}-d`)).values).toEqual({ step: 2 });
});

test("deleting idle threads spares the exempt", async () => {
  const [client, id] = [newClient(), randomUUID()];
  const labels = { test: id };
  await client.put(id, {}, { labels, ttl: 0 });
  await client.put(`${id}-idle`, {}, { labels });
  expect(await client.deleteThreads({ labels, idleFor: 0 })).toBe(1);
  expect(await collect(client.listThreads({ labels }))).toMatchObject([{ id }]);
  expect(await client.deleteThreads({ labels })).toBe(1);
});

test("bad input is refused with its name, and stores nothing", async () => {
  const [client, id] = [newClient(), randomUUID()];
  const bad = { ttl: "soon", keepLast: -1, expectedRevision: 1.5, status: "done" };
  for (const [option, value] of Object.entries(bad)) {
    await expect(client.put(id, {}, { [option]: value })).rejects.toThrow(option);
  }
  await expect(client.put(id, {}, { next: "review" })).rejects.toThrow(InvalidArgumentError);
  await expect(client.put(id, {}, { labels: "urgent" })).rejects.toThrow("labels");
  await expect(client.put(id, [])).rejects.toThrow(InvalidArgumentError);
  await expect(client.put(id, {}, { metadata: { big: "x".repeat(2 ** 20) } })).rejects.toMatchObject({
    limit: "metadata",
  });
  expect(await client.get(id)).toBeUndefined();
  expect(() => newClient({ timeout: "11m" })).toThrow("10 minutes");
  expect(() => newClient({}, "https://127.0.0.1:1")).toThrow("HOST:PORT");
  expect(() => newClient({ tlsCa: "package.json" })).toThrow("TLS files");
});

test("20 MB of random bytes, and a history of many pages, come back exactly", async () => {
  const [client, id, blob] = [newClient(), randomUUID(), randomBytes(20e6)];
  await client.put(id, { blob });
  expect(blob.equals((await newClient().get(id)).values.blob)).toBe(true);
  const pieces = Array.from({ length: 110 }, () => randomBytes(50e3).toString("hex"));
  await client.delete(id);
  for (const piece of pieces) await client.put(id, { piece });
  const listed = await collect(newClient().list(id));
  expect(listed.map(({ values }) => pieces.indexOf(values.piece)).reverse()).toEqual([...pieces.keys()]);
});

test("whatever two clients edit, prune or forget, each reads what was written", async () => {
  const item = fc
    .nat(11)
    .map((seed) => (seed % 3 ? String(seed).repeat(seed * 40) : { seed, text: "x".repeat(seed * 9e3) }));
  const step = fc.record({
    who: fc.nat(1),
    at: fc.nat(8),
    drop: fc.nat(2),
    add: fc.array(item, { maxLength: 3 }),
    after: fc.nat(5),
  });
  const clients = [newClient(), newClient({ cacheBytes: 150_000 })];
  const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 12 }), async (steps) => {
    const [id, items] = [randomUUID(), []];
    for (const { who, at, drop, add, after } of steps) {
      items.splice(at, drop, ...add);
      const values = { items, same: items, entries: { ...items } };
      await clients[who].put(id, values);
      for (const client of clients) expect((await client.get(id)).values).toEqual(values);
      if (after === 0) await clients[1 - who].delete(id);
      if (after === 1) await clients[1 - who].prune(id, { keepLast: 1 });
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 10 });
});

test("a conditional write whose answer is lost is stored once, with no conflict", async () => {
  const [relay, id, observer] = [await newRelay(), randomUUID(), newClient()];
  const client = newClient({}, relay.address);
  await client.get(id);
  relay.loseAnswers();
  const saving = client.put(id, { n: 1 }, { expectedRevision: 0 });
  await vi.waitUntil(() => observer.get(id), { timeout: 20_000 });
  relay.cut();
  expect(await collect(observer.list(id))).toMatchObject([{ id: (await saving).id }]);
});

test("a write with no answer by its deadline says that its outcome is unknown", async () => {
  const relay = await newRelay();
  relay.loseAnswers();
  const client = newClient({ timeout: 300 }, relay.address);
  await expect(client.put(randomUUID(), {})).rejects.toThrow(checkpointd.OutcomeUnknownError);
  await expect(client.get(randomUUID())).rejects.toMatchObject({ name: "UnavailableError" });
});

test("a write waits for a server that is restarting", async () => {
  const server = await newServer();
  const client = newClient({ timeout: "2m" }, server.address);
  const { revision } = await client.put("t", { text: "a".repeat(999) });
  await server.kill();
  await Promise.all([client.put("t", { text: "a".repeat(999), n: 2 }, { expectedRevision: revision }), server.start()]);
  expect((await client.get("t")).values).toEqual({ text: "a".repeat(999), n: 2 });
});

describe("a lease", () => {
  test("is renewed while its work runs, and given back when the work throws", async () => {
    const [client, other, id] = [newClient(), newClient(), randomUUID()];
    const work = async () => {
      await sleep(5500);
      await expect(other.put(id, {})).rejects.toMatchObject({ name: "LeaseHeldError", holder: "ann" });
      await expect(other.lease(id, () => {}, { wait: 50 })).rejects.toThrow(LeaseHeldError);
      await client.lease(id, () => client.put(id, { by: "ann" }));
      throw new Error("cancelled");
    };
    await expect(client.lease(id, work, { ttl: "5s", holder: "ann" })).rejects.toThrow("cancelled");
    expect(await other.lease(id, async () => (await other.get(id)).values)).toEqual({ by: "ann" });
  });

  test("runs out when its holder is cut off, whose signal aborts and whose writes are refused", async () => {
    const [relay, other, id, held, taken] = [await newRelay(), newClient(), randomUUID(), gate(), gate()];
    const client = newClient({}, relay.address);
    const work = async ({ signal }) => {
      relay.block();
      held.open();
      await taken;
      await vi.waitUntil(() => signal.aborted, { timeout: 20_000 });
      expect(signal.reason).toBeInstanceOf(LeaseLostError);
      relay.cut();
      await client.put(id, { by: "late" });
    };
    const lost = expect(client.lease(id, work, { ttl: 500 })).rejects.toThrow(LeaseLostError);
    await held;
    await other.lease(id, () => other.put(id, { by: "other" }), { wait: "1m" });
    taken.open();
    await lost;
    expect((await other.get(id)).values).toEqual({ by: "other" });
  });

  test("aborts its signal by the time that the server can give the thread to another", async () => {
    const [relay, other, id] = [await newRelay(), newClient(), randomUUID()];
    await other.get(id);
    const work = async ({ signal }) => {
      relay.block();
      await other.lease(id, () => {}, { wait: "1m" });
      // Lets timers that are due run.
      await sleep(100);
      relay.cut();
      return signal.reason;
    };
    expect(await newClient({}, relay.address).lease(id, work, { ttl: "4s" })).toBeInstanceOf(LeaseLostError);
  });

  test("is no longer waited for once the caller's signal aborts", async () => {
    const [client, id] = [newClient(), randomUUID()];
    const wait = () => newClient().lease(id, () => {}, { wait: "1h", signal: AbortSignal.timeout(50) });
    await expect(client.lease(id, wait)).rejects.toMatchObject({ name: "TimeoutError" });
  });
});

test("a mistake in a call of once leaves no intent behind", async () => {
  const [client, id] = [newClient(), randomUUID()];
  await expect(client.once(id, "42", Promise.resolve("called too soon"))).rejects.toThrow(InvalidArgumentError);
  await expect(client.once(id, 42, () => "sent")).rejects.toThrow(InvalidArgumentError);
  expect(await client.once(id, "42", () => "sent")).toBe("sent");
});

test("a receipt gives a later attempt the result, or tells it that the outcome is unknown", async () => {
  const [client, id, keys] = [newClient(), randomUUID(), []];
  const args = { order: 42, cents: 1250 };
  const fail = (key) => {
    keys.push(key);
    throw new Error("timed out");
  };
  await expect(client.once(id, "refund", fail, { args })).rejects.toThrow("timed out");
  const unknown = { name: "EffectUnknownError", idempotencyKey: keys[0] };
  await expect(client.once(id, "refund", fail, { args })).rejects.toMatchObject(unknown);
  expect(await client.once(id, "refund", fail, { args, onUnknown: (key) => ({ key }) })).toEqual({ key: keys[0] });
  expect(await client.once(id, "refund", fail, { args: { cents: 1250, order: 42 } })).toEqual({ key: keys[0] });
  const other = client.once(id, "refund", fail, { args: { ...args, cents: 1 } });
  await expect(other).rejects.toThrow(checkpointd.ReceiptMismatchError);
  expect(keys).toHaveLength(1);
});
