import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, test } from "vitest";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
const page = readFileSync(join(PACKAGE, "../../docs/typescript.md"), "utf8");
const { devDependencies } = JSON.parse(readFileSync(join(PACKAGE, "package.json")));

const TYPED = `
import { MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { Client } from "checkpointd";
import { Cleanup, RemoteSaver } from "checkpointd/langgraph";

const saver = new RemoteSaver("127.0.0.1:7733", { ttl: "30d" });
const graph = new StateGraph(MessagesAnnotation).compile({ checkpointer: saver });
await graph.withConfig({ callbacks: [new Cleanup()] }).invoke(null, saver.expect({}));
export const refunded: number = await saver.once({}, "refund", async () => 20);
// @ts-expect-error
await new Client().put("t", {}, { expectedRevision: "0" });
`;

test("a new project installs the packed package, runs the page's programs, and checks its types", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "checkpointd-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  const env = { ...process.env, CHECKPOINTD_ADDRESS: inject("address") };
  const run = async (command, ...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;
  const install = (...packages) =>
    run("npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", ...packages);
  const examples = [...page.matchAll(/```js\n((?:(?!```).)*)```\n\n```text\n(.*?)```/gs)];
  expect(examples).toHaveLength(2);
  const check = async ([, program, output]) => {
    writeFileSync(join(cwd, "main.js"), program);
    expect(await run(process.execPath, "main.js")).toBe(output);
  };
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');

  // The plain client must not need LangGraph.
  await install(`./${(await run("npm", "pack", "--ignore-scripts", "--silent", PACKAGE)).trim()}`);
  await check(examples[1]);
  await install(...["@langchain/langgraph", "@langchain/core"].map((name) => `${name}@${devDependencies[name]}`));
  await check(examples[0]);
  writeFileSync(join(cwd, "typed.ts"), TYPED);
  await run(
    join(PACKAGE, "node_modules/.bin/tsc"),
    "--noEmit",
    "--strict",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "typed.ts",
  );
}, 600_000);
