import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
const page = readFileSync(join(PACKAGE, "../../docs/typescript.md"), "utf8");
const { devDependencies } = JSON.parse(readFileSync(join(PACKAGE, "package.json")));
const ESBUILD = "esbuild@0.28.2";

const TYPED = `
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { Client } from "checkpointd";
import { Cleanup, RemoteSaver, RemoteStore } from "checkpointd/langgraph";

const saver = new RemoteSaver("127.0.0.1:7733", { ttl: "30d" });
const graph = new StateGraph(MessagesAnnotation).compile({ checkpointer: saver });
await graph.withConfig({ callbacks: [new Cleanup()] }).invoke(null, saver.expect({}));
export const refunded: number = await saver.once({}, "refund", async () => 20);
const store = new RemoteStore(undefined, { ttl: { defaultTtl: 60 } });
new StateGraph(MessagesAnnotation)
  .addNode("remember", async (_, config) => {
    const item = await RemoteStore.of(config).get(["users"], "u7");
    await RemoteStore.of(config).put(["users"], "u7", {}, undefined, { expectedRevision: item?.revision ?? 0 });
    return {};
  })
  .compile({ store });
// @ts-expect-error
await new Client().put("t", {}, { expectedRevision: "0" });
`;

const TYPED_COMMONJS = `
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import type { Client } from "checkpointd";
import { RemoteSaver, RemoteStore } from "checkpointd/langgraph";

const saver = new RemoteSaver();
export const client: Client = saver.client;
new StateGraph(MessagesAnnotation).compile({ checkpointer: saver, store: new RemoteStore() });
// @ts-expect-error
client.put("t", {}, { expectedRevision: "0" });
`;

test("a new project installs the packed package, runs the page's programs, also bundled, and checks its types", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "checkpointd-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const env = { ...process.env, CHECKPOINTD_ADDRESS: inject("address") };
  const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;
  const install = (...packages) =>
    run("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", ...packages);
  const examples = [...page.matchAll(/```js\n((?:(?!```).)*)```\n\n```text\n(.*?)```/gs)];
  expect(examples).toHaveLength(3);
  const check = async ([, program, output]) => {
    writeFileSync(join(cwd, "main.js"), program);
    expect(await run(process.execPath, "main.js")).toBe(output);
  };
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');

  // The plain client must not need LangGraph.
  await install(`./${(await run("npm", "pack", "--ignore-scripts", "--silent", PACKAGE)).trim()}`);
  await check(examples[2]);
  const peers = ["@langchain/langgraph", "@langchain/core"].map((name) => `${name}@${devDependencies[name]}`);
  await install(...peers, ESBUILD);
  await check(examples[0]);
  await check(examples[1]);

  // The bundle runs where it can find no package, and on a thread of its own.
  writeFileSync(join(cwd, "main.js"), examples[0][1].replace("ticket-3", "bundled"));
  await run("sh", "-c", /```sh\n(npx esbuild.*?)```/s.exec(page)[1]);
  renameSync(join(cwd, "node_modules"), join(cwd, "away"));
  expect(await run(process.execPath, "bundle.mjs")).toBe(examples[0][2]);
  renameSync(join(cwd, "away"), join(cwd, "node_modules"));

  writeFileSync(join(cwd, "typed.ts"), TYPED);
  writeFileSync(join(cwd, "typed.cts"), TYPED_COMMONJS);
  await run(
    join(PACKAGE, "node_modules/.bin/tsc"),
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    // Under this setting, CommonJS cannot import the types of an ES module.
    "node16",
    "typed.ts",
    "typed.cts",
  );
}, 600_000);
