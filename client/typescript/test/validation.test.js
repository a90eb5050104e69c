import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { inject } from "vitest";
import { RemoteSaver } from "../dist/langgraph/index.js";

const initializer = {
  checkpointerName: "checkpointd",
  async createCheckpointer() {
    // The suite lists across threads, and wants each saver to start empty.
    const saver = new RemoteSaver(inject("address"));
    const ids = [];
    for await (const { id } of saver.client.listThreads()) ids.push(id);
    await Promise.all(ids.map((id) => saver.deleteThread(id)));
    return saver;
  },
  destroyCheckpointer: (saver) => saver.close(),
};

validate(initializer);
deltaChannelHistoryTests(initializer);
