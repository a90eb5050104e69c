import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import * as grpc from "@grpc/grpc-js";
import { expect, onTestFinished, test, vi } from "vitest";
import { AccessDeniedError, InvalidArgumentError, UnavailableError } from "../dist/index.js";
import { newClient, newServer } from "./fixtures.js";
import { BIN } from "./servers.js";

test("mutual TLS and tokens work from options and from the environment, and nothing less gets in", async () => {
  const folder = mkdtempSync(join(tmpdir(), "checkpointd-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = (name) => join(folder, name);
  const prepare = `
import pathlib, sys
from tests.support.access import Authority, add_token
folder = pathlib.Path(sys.argv[1])
Authority(folder)
print(*(add_token(folder / "tokens", access, access=access) for access in ("write", "read")))`;
  const printed = execFileSync(join(BIN, "python"), ["-c", prepare, folder], { cwd: join(BIN, "../..") });
  const [token, readToken] = printed.toString().trim().split(" ");
  const server = await newServer(
    ...["--tls-cert", file("server.pem"), "--tls-key", file("server.key")],
    ...["--tls-client-ca", file("ca.pem"), "--tokens", file("tokens")],
  );
  const tls = { tlsCa: file("ca.pem"), tlsCert: file("client.pem"), tlsKey: file("client.key") };
  const at = (options, prefix = "") => newClient(options, prefix + server.address);

  await at({ ...tls, token }).put("t", { n: 1 });
  await expect(at({ ...tls, token: readToken }).put("t", {})).rejects.toThrow(AccessDeniedError);
  await expect(at(tls).get("t")).rejects.toThrow(AccessDeniedError);
  const quick = { token, timeout: 500 };
  const [plain, anonymous] = [at(quick), at({ ...quick, tlsCa: tls.tlsCa })];
  const distrustful = at({ ...quick, ...tls, tlsCa: undefined }, "tls://");
  await Promise.all(
    [plain, anonymous, distrustful].map((one) => expect(one.get("t")).rejects.toThrow(UnavailableError)),
  );
  expect(() => at({ tlsCert: tls.tlsCert })).toThrow(InvalidArgumentError);
  expect(() => at({ tlsCa: file("missing.pem") })).toThrow("tlsCa");

  onTestFinished(() => void vi.unstubAllEnvs());
  const variables = { TOKEN: readToken, TLS_CA: tls.tlsCa, TLS_CERT: tls.tlsCert, TLS_KEY: tls.tlsKey };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(`CHECKPOINTD_${name}`, value);
  expect((await at({}, "tls://").get("t")).values).toEqual({ n: 1 });
});

/** Answers Put as an overloaded server does, so many times, and then accepts. */
async function overloaded(refusals) {
  const field = (number, value) =>
    new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(Buffer.from(value)).finish();
  const info = Buffer.concat([field(1, "OVERLOADED"), field(2, "checkpointd")]);
  const any = Buffer.concat([field(1, "type.googleapis.com/google.rpc.ErrorInfo"), field(2, info)]);
  const metadata = new grpc.Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(field(3, any)));
  const [server, calls, same] = [new grpc.Server(), [], (bytes) => bytes];
  const put = (call, answer) => {
    calls.push({ at: performance.now(), request: call.request.toString("hex"), headers: call.metadata.getMap() });
    if (calls.length > refusals) answer(null, Buffer.alloc(0));
    else answer({ code: grpc.status.RESOURCE_EXHAUSTED, details: "too busy", metadata });
  };
  server.register("/checkpointd.v1.CheckpointService/Put", put, same, same, "unary");
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  onTestFinished(() => server.forceShutdown());
  return { calls, address: `127.0.0.1:${port}` };
}

test("an overloaded server is asked again, with the same request, after growing pauses", async () => {
  const { calls, address } = await overloaded(4);
  await newClient({}, address).put("t", {});
  expect(calls.map((call) => call.request)).toEqual(Array(5).fill(calls[0].request));
  expect(calls[4].at - calls[3].at).toBeGreaterThan(90);
});

test("a call carries the caller's trace, and not its baggage", async () => {
  const { propagation } = createRequire(import.meta.url)("@opentelemetry/api");
  const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
  propagation.setGlobalPropagator({
    inject(_, carrier, setter) {
      setter.set(carrier, "traceparent", traceparent);
      setter.set(carrier, "baggage", "user=ann");
    },
  });
  onTestFinished(() => propagation.disable());
  const { calls, address } = await overloaded(0);
  await newClient({}, address).put("t", {});
  expect([calls[0].headers.traceparent, calls[0].headers.baggage]).toEqual([traceparent, undefined]);
});
