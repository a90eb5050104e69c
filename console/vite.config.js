import { readFileSync } from "node:fs";
import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses let a proxy serve the page under any path.
  base: "./",
  plugins: [
    {
      // The list of licences has only those of the code.
      name: "font-licenses",
      generateBundle() {
        for (const font of ["inter", "jetbrains-mono"]) {
          const source = readFileSync(`node_modules/@fontsource-variable/${font}/LICENSE`);
          this.emitFile({ type: "asset", fileName: `license-${font}.txt`, source });
        }
      },
    },
  ],
  build: {
    outDir: "../client/python/checkpointd/_console/page",
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    chunkSizeWarningLimit: 1000,
    // The libraries mark their modules "use client", which means nothing outside a server's render.
    rollupOptions: { onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning) },
  },
});
