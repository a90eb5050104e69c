import { randomUUID } from "node:crypto";
import { Client as Channel } from "@grpc/grpc-js";
import { afterEach, expect, test, vi } from "vitest";
import { ConflictError } from "../dist/index.js";
import { Connection } from "../dist/transport/connection.js";
import { collect, newClient, newRelay, newSaver, newServer, newThread } from "./fixtures.js";
import { chain } from "./graphs.js";

afterEach(() => vi.restoreAllMocks());

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Writes until a stream is open, and gives it. On a loaded machine calls may be too far apart at first. */
async function openStream(client) {
  const opened = vi.spyOn(Channel.prototype, "makeBidiStreamRequest");
  await vi.waitUntil(
    async () => {
      for (const id of [randomUUID(), randomUUID()]) await client.put(id, {});
      return opened.mock.results.length;
    },
    { timeout: 60_000 },
  );
  return opened.mock.results.at(-1).value;
}

test("calls that share a stream each get their own answer or error, and the stream closes by itself", async () => {
  const [client, prefix] = [newClient(), randomUUID()];
  const stream = await openStream(client);
  let hasEnded = false;
  stream.on("status", () => (hasEnded = true));
  const put = (n) => client.put(prefix + n, { n }, { expectedRevision: n % 2 }).catch((error) => error);
  for (const [n, outcome] of (await Promise.all(times(60, put))).entries()) {
    if (n % 2) expect(outcome).toBeInstanceOf(ConflictError);
    else expect(await client.get(prefix + n)).toMatchObject({ id: outcome.id, values: { n } });
  }
  await vi.waitUntil(() => hasEnded, { timeout: 60_000 });
});

test("writes on a stream that is cut before their answers are each stored once", async () => {
  const [relay, observer, prefix] = [await newRelay(), newClient(), randomUUID()];
  const client = newClient({}, relay.address);
  await openStream(client);
  relay.loseAnswers();
  const saving = Promise.all(times(5, (n) => client.put(prefix + n, { n }, { expectedRevision: 0 })));
  await vi.waitUntil(() => observer.get(`${prefix}0`), { timeout: 20_000 });
  relay.cut();
  for (const [n, { id }] of (await saving).entries()) {
    expect(await collect(observer.list(prefix + n))).toMatchObject([{ id }]);
  }
});

test("a server that is stopped and started under a busy client loses and repeats nothing", async () => {
  const server = await newServer();
  const client = newClient({ timeout: "2m" }, server.address);
  await openStream(client);
  let isBack = false;
  const write = async (thread) => {
    const ids = [];
    for (let revision = 0; !isBack; ) {
      const saved = await client.put(thread, {}, { expectedRevision: revision });
      ids.unshift(saved.id);
      revision = saved.revision;
    }
    expect((await collect(client.list(thread))).map(({ id }) => id)).toEqual(ids);
  };
  const restart = async () => {
    await server.kill("SIGTERM");
    await server.start();
    isBack = true;
  };
  await Promise.all([...times(4, write), restart()]);
});

test("a turn on a warm cache costs one call to load, and one for each checkpoint with its writes", async () => {
  const config = { ...newThread(), durability: "sync" };
  const { graph } = chain({ a: null, b: null }, { checkpointer: newSaver() });
  await graph.invoke({ ticket: "x".repeat(999) }, config);
  const calls = vi.spyOn(Connection.prototype, "call");
  await graph.invoke({ ticket: "y".repeat(999) }, config);
  expect(calls.mock.calls.map(([name]) => name)).toEqual(["get", "put", "put", "put", "put"]);
});
