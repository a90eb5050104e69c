/** The savers that are compared. Each can be opened again and again, on the same data. */
import { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { RemoteSaver } from "../dist/langgraph/index.js";

/** Keeps each thread's last checkpoint as it is: what a run costs with no saving at all. */
class Floor extends BaseCheckpointSaver {
  #last = new Map();

  async getTuple({ configurable }) {
    return this.#last.get(configurable.thread_id);
  }

  async put({ configurable: { thread_id } }, checkpoint, metadata) {
    const config = { configurable: { thread_id, checkpoint_ns: "", checkpoint_id: checkpoint.id } };
    this.#last.set(thread_id, { config, checkpoint, metadata, pendingWrites: [] });
    return config;
  }

  async putWrites() {}
}

export function floor(work) {
  return work(new Floor());
}

export function ours(address) {
  return async (work) => {
    const saver = new RemoteSaver(address);
    return work(saver).finally(() => saver.close());
  };
}

/** Its pool has 10 connections. A `schema` in the URL is checkpointd's way to name one, and an option here. */
export function stock(address) {
  const url = new URL(address);
  const schema = url.searchParams.get("schema") ?? undefined;
  url.searchParams.delete("schema");
  return async (work) => {
    const saver = PostgresSaver.fromConnString(url.href, { schema });
    await saver.setup();
    return work(saver).finally(() => saver.end());
  };
}
