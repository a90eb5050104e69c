import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { gate, newClient, newGateway, newRelay, newSaver, newServer, newThread } from "./fixtures.js";
import { chain } from "./graphs.js";

const vectors = JSON.parse(readFileSync(new URL("../../../tests/vectors/errors.json", import.meta.url)));
const failureOf = (call) => call.then(expect.unreachable, (error) => error);

async function expectErrors(address, { read, write }) {
  const client = newClient({ timeout: 1_000 }, address);
  const errors = await Promise.all([client.get("t"), client.put("t", {})].map(failureOf));
  expect(errors.map((error) => error.name)).toEqual([`${read}Error`, `${write}Error`]);
}

test.for(vectors.statuses)("a bare $code with $message means what it means in every language", async (status) => {
  const { address, calls } = await newGateway(() => status);
  await expectErrors(address, status);
  for (const method of ["Get", "Put"]) expect(calls.filter((name) => name === method).length > 1).toBe(status.retried);
});

test("a refused port leaves no doubt about a write", async () => {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  await expectErrors(`127.0.0.1:${port}`, vectors.refused_port);
});

test("a value over the server's limit is refused before it is sent", async () => {
  const { error, limit, max, server_flag: flag, sizes } = vectors.oversize_value;
  const relay = await newRelay((await newServer("--max-checkpoint-size", flag)).address);
  const [client, saver] = [newClient({}, relay.address), newSaver({}, relay.address)];
  const { graph } = chain({ a: null }, { checkpointer: saver });
  for (const size of sizes) {
    const ticket = new Uint8Array(randomBytes(size));
    for (const save of [() => client.put("t", { ticket }), () => graph.invoke({ ticket }, newThread())]) {
      expect(await failureOf(save())).toMatchObject({ name: `${error}Error`, limit, max });
    }
  }
  expect(relay.sent.length).toBeLessThan(50_000);
  await client.put("t", { ticket: new Uint8Array(max - 1_000) });
});

test("a lease survives a renewal that hangs", async () => {
  let acquisitions = 0;
  const { address } = await newGateway((method) => method === "AcquireLease" && ++acquisitions === 2 && gate());
  const [client, id] = [newClient({}, address), randomUUID()];
  const work = async ({ signal }) => {
    await sleep(3_300, undefined, { signal });
    return client.put(id, {});
  };
  expect(await client.lease(id, work, { ttl: 3_000 })).toHaveProperty("revision");
});
