/** Run by benchmarks/typescript.py. Prints JSON: the seconds of each turn, by figure and saver. */
import { served } from "./measures.js";
import { floor, ours, stock } from "./savers.js";

const [addresses, url, ...numbers] = process.argv.slice(2);
const [count, past] = numbers.map(Number);
const openers = { floor, stock: stock(url) };
for (const [name, address] of Object.entries(JSON.parse(addresses))) openers[name] = ours(address);

// Or the first figure would pay for compiling LangGraph and the savers.
await served(openers, past, false, 0);

const figures = { "early turn": [2, false], "late turn": [past, false], "cold turn": [past, true] };
const samples = {};
for (const [figure, [turns, isCold]] of Object.entries(figures)) {
  globalThis.gc();
  samples[figure] = await served(openers, turns, isCold, count);
}
console.log(JSON.stringify(samples));
