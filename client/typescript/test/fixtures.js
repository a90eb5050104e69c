import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { inject, onTestFinished, vi } from "vitest";
import { Client } from "../dist/index.js";
import { RemoteSaver, RemoteStore } from "../dist/langgraph/index.js";
import { warned } from "../dist/warnings.js";
import { Gateway, Relay, Server } from "./servers.js";

function closing(resource) {
  onTestFinished(() => resource.close());
  return resource;
}

export const newClient = (options, address = inject("address")) => closing(new Client(address, options));
export const newSaver = (options, address = inject("address")) => closing(new RemoteSaver(address, options));
export const newStore = (options, address = inject("address")) => closing(new RemoteStore(address, options));
export const newThread = (more) => ({ configurable: { thread_id: randomUUID(), ...more } });
export const idOf = (config) => config.configurable.thread_id;

export async function newServer(...flags) {
  const server = new Server(...flags);
  onTestFinished(() => server.remove());
  return server.start();
}

export async function newGateway(intercept, target = inject("address")) {
  const gateway = await new Gateway(intercept).start(target);
  onTestFinished(() => gateway.stop());
  return gateway;
}

export async function newRelay(target = inject("address"), ...ownAddress) {
  const relay = await new Relay().start(target, ...ownAddress);
  onTestFinished(() => relay.stop());
  return relay;
}

/** Collects the texts of this package's warnings, from now until the test ends. */
export function watchWarnings() {
  const seen = [];
  warned.clear();
  const spy = vi.spyOn(process, "emitWarning").mockImplementation((message, type) => {
    if (type === "CheckpointdWarning") seen.push(message);
  });
  onTestFinished(() => spy.mockRestore());
  return seen;
}

/** The full counts take minutes, so they are run only on request. */
export const sized = (quick, full) => (process.env.CHECKPOINTD_TEST_FULL ? full : quick);

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A promise with its own `open`. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** Opens when so many callers wait at it. */
export function barrier(count) {
  const opened = gate();
  return () => {
    if (--count === 0) opened.open();
    return opened;
  };
}

export const pathOf = (script) => fileURLToPath(new URL(script, import.meta.url));

export function node(script, ...args) {
  return promisify(execFile)(process.execPath, [pathOf(script), ...args]);
}
