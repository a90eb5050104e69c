import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // The validation suite expects them.
    globals: true,
    globalSetup: "test/setup.js",
    // Loading LangGraph costs more than most files' tests, so they share one process.
    isolate: false,
    fileParallelism: false,
    // Node.js loads the built package itself, as it does for a user.
    server: { deps: { external: [/\/dist\//] } },
    testTimeout: 180_000,
    hookTimeout: 120_000,
  },
});
