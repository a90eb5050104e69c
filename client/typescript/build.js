/**
 * Builds the ES module into dist/, and CommonJS into dist/cjs/.
 *
 * A program can load both. So that it has one `ConflictError`, one `Message` and one set of held leases, both run the
 * CommonJS core. Only the saver exists twice, since it has to use the same build of LangChain as its caller.
 */
import { execSync } from "node:child_process";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { posix } from "node:path";

const tsc = (flags) => execSync(`tsc ${flags}`, { stdio: "inherit" });

rmSync("dist", { recursive: true, force: true });
tsc("--noEmitOnError");
tsc("--noCheck --outDir dist/cjs --module commonjs --moduleResolution bundler --verbatimModuleSyntax false");
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');

for (const source of readdirSync("src", { recursive: true })) {
  const [, name] = /^(?!index\.ts|langgraph\/)(.+)\.ts$/.exec(source.replaceAll("\\", "/")) ?? [];
  if (!name) continue;
  const text = `export * from "./${posix.relative(posix.dirname(name), `cjs/${name}.js`)}";\n`;
  for (const extension of ["js", "d.ts"]) writeFileSync(`dist/${name}.${extension}`, text);
}
