/** The places where people run the client: their module system, their network and their host. */
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import dns from "node:dns";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { isLocal } from "../dist/transport/endpoint.js";
import { gate, newClient, newGateway, newRelay, node, pathOf } from "./fixtures.js";

const portOf = (address) => Number(address.split(":")[1]);

/** Makes every name resolve to what `host()` gives, and asks no name server. */
function resolveTo(host) {
  vi.spyOn(dns.promises, "lookup").mockImplementation(async () => [{ address: host(), family: 4 }]);
  vi.spyOn(dns.promises, "resolveTxt").mockResolvedValue([]);
  onTestFinished(() => vi.restoreAllMocks());
}

test("require works without require(esm), and a program that loads both builds has each class once", async () => {
  const program = ["--no-experimental-require-module", pathOf("both-builds.cjs"), inject("address")];
  expect((await promisify(execFile)(process.execPath, program)).stdout).toBe("done\n");
});

test("calls go on when the server's name moves to a new address", async () => {
  const [old, id] = [await newRelay(), randomUUID()];
  let host = "127.0.0.1";
  resolveTo(() => host);
  // grpc-js would keep the old address for 30 seconds.
  const client = newClient({ timeout: "15s" }, `checkpointd.test:${portOf(old.address)}`);
  await client.put(id, { n: 1 });

  await newRelay(inject("address"), "127.0.0.2", portOf(old.address));
  old.stop();
  // The name follows late, so the first answer after the break is still the old one.
  setTimeout(() => (host = "127.0.0.2"), 1_200);
  await client.put(id, { n: 2 });
  expect(await client.getThread(id)).toMatchObject({ checkpointCount: 2 });
});

test("a proxy gets the calls to other hosts, and none to this one", async () => {
  const [asked, port] = [[], portOf(inject("address"))];
  const proxy = createServer().on("connect", ({ url }, socket) => {
    asked.push(url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const upstream = connect(port, "127.0.0.1");
    for (const one of [socket, upstream]) one.on("error", () => {});
    socket.pipe(upstream).pipe(socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void [proxy.close(), vi.unstubAllEnvs()]);
  for (const name of ["grpc_proxy", "no_grpc_proxy", "no_proxy"]) vi.stubEnv(name, "");
  vi.stubEnv("https_proxy", `http://127.0.0.1:${proxy.address().port}`);
  resolveTo(() => "127.0.0.1");

  for (const host of ["127.0.0.1", "localhost", "checkpointd.test"]) await newClient({}, `${host}:${port}`).get("t");
  expect(asked).toEqual([`checkpointd.test:${port}`]);
});

test("each spelling of this machine is local, and no look-alike is", () => {
  const local = ["127.9.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1", "0.0.0.0:1", "LocalHost.:1", "dns:///a.localhost:1"];
  const remote = ["128.0.0.1:1", "[::2]:1", "127.0.0.1.test:1", "localhost.test:1", "notlocalhost:1"];
  expect([...local, ...remote].filter(isLocal)).toEqual(local);
});

test.for([
  ["is tried again after the thaw", [], "stored", 2],
  ["is not sent again once the server may have forgotten it", ["long"], "OutcomeUnknownError", 1],
])("a write whose process is frozen past its timeout %s", async ([, flags, outcome, attempts]) => {
  const arrived = gate();
  const gateway = await newGateway(() => {
    if (gateway.calls.length > 1) return undefined;
    writer.child.kill("SIGSTOP");
    arrived.open();
    return gate();
  });
  const writer = node("frozen.mjs", gateway.address, randomUUID(), ...flags);
  onTestFinished(() => writer.child.kill("SIGKILL"));
  await arrived;
  await sleep(1_700);
  writer.child.kill("SIGCONT");

  expect((await writer).stdout).toBe(`${outcome}\n`);
  expect(gateway.calls).toHaveLength(attempts);
});
