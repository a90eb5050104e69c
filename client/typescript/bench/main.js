/** Run by benchmarks/typescript.py. Prints JSON: the seconds of each round, by figure and saver. */
import { chat, fleet, steps } from "./measures.js";
import { floor, ours, stock } from "./savers.js";

const [address, url, rounds, turns] = process.argv.slice(2);
const openers = { floor, stock: stock(url), ours: ours(address) };

async function round(size, record) {
  const share = (full) => Math.ceil((full * size) / 200);
  for (const [name, open] of Object.entries(openers)) {
    const jobs = [
      () => chat(open, size, name !== "floor"),
      () => steps(open, share(500)),
      () => fleet(open, share(64)),
    ];
    for (const job of jobs) {
      globalThis.gc();
      for (const [figure, seconds] of Object.entries(await job())) record(figure, name, seconds);
    }
  }
}

// Or the first saver would pay for compiling LangGraph.
await round(Math.min(10, Number(turns)), () => {});

const samples = {};
for (let left = Number(rounds); left > 0; left--) {
  await round(Number(turns), (figure, name, seconds) => {
    samples[figure] ??= {};
    samples[figure][name] = [...(samples[figure][name] ?? []), seconds];
  });
}
console.log(JSON.stringify(samples));
