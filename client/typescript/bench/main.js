/** Run by benchmarks/typescript.py. Prints JSON: the seconds of each round, by figure and saver. */
import { chat, fleet, steps } from "./measures.js";
import { floor, ours, stock } from "./savers.js";

const [address, url, ...numbers] = process.argv.slice(2);
const [rounds, ...sizes] = numbers.map(Number);
const openers = { floor, stock: stock(url), ours: ours(address) };

async function round([turns, stepCount, conversations], samples) {
  for (const [name, open] of Object.entries(openers)) {
    const jobs = [
      () => chat(open, turns, name !== "floor"),
      () => steps(open, stepCount),
      () => fleet(open, conversations),
    ];
    for (const job of jobs) {
      globalThis.gc();
      for (const [figure, seconds] of Object.entries(await job())) {
        samples[figure] ??= {};
        samples[figure][name] = [...(samples[figure][name] ?? []), seconds];
      }
    }
  }
}

// Or the first saver would pay for compiling LangGraph.
await round([10, 25, 4], {});

const samples = {};
for (let left = rounds; left > 0; left--) await round(sizes, samples);
console.log(JSON.stringify(samples));
