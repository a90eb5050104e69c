import { MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { newSaver, newThread, watchWarnings } from "./fixtures.js";
import { PROGRAMS, WRAPPERS } from "./programs.js";

describe.each(["async", "sync", "exit"])("with durability %s", (durability) => {
  test.for(Object.entries(PROGRAMS))("%s gives what it gives on MemorySaver", async ([name, program]) => {
    const warnings = watchWarnings();
    const stock = await program(new MemorySaver(), { ...newThread(), durability });
    expect(await program(newSaver(), { ...newThread(), durability })).toEqual(stock);
    if (!name.startsWith("a wrapper")) expect(warnings).toEqual([]);
  });
});

test.for(Object.entries(WRAPPERS))("a wrapper that %s gets one warning if it hides the run", async ([name, wrap]) => {
  const warnings = watchWarnings();
  await PROGRAMS["a conversation"](wrap(newSaver()), newThread());
  const hides = !["logs each call", "is a Proxy", "copies the config"].includes(name);
  expect(warnings).toEqual(hides ? [expect.stringContaining("hides the run")] : []);
});
