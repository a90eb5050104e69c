/** A CommonJS program that also loads the ES module, as one does whose dependencies differ in that. */
const assert = require("node:assert/strict");
const { randomUUID } = require("node:crypto");
const { AIMessage } = require("@langchain/core/messages");
const { MessagesAnnotation, START, StateGraph } = require("@langchain/langgraph");
const required = require("checkpointd");
const { RemoteSaver, RemoteStore } = require("checkpointd/langgraph");

async function main(address) {
  const [imported, importedSaver] = [await import("checkpointd"), await import("checkpointd/langgraph")];
  assert.deepEqual({ ...imported }, { ...required });

  const [saver, config] = [new RemoteSaver(address), { configurable: { thread_id: randomUUID() } }];
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("reply", () => ({ messages: [new AIMessage("Hello")] }))
    .addEdge(START, "reply")
    .compile({ checkpointer: saver });
  await graph.invoke({ messages: [] }, config);
  const shown = await graph.getState(config);
  assert.equal(shown.values.messages[0].constructor, AIMessage);

  const [client, id] = [new imported.Client(address), config.configurable.thread_id];
  const { values, revision } = await client.get(id);
  assert.ok(values.messages[0] instanceof required.Message);
  assert.equal(new importedSaver.RemoteSaver(address).revision(shown.config), revision);
  await assert.rejects(client.put(id, {}, { expectedRevision: 0 }), required.ConflictError);

  await graph.invoke({ messages: [] }, { ...config, callbacks: [new importedSaver.Cleanup({ onFinish: "clear" })] });
  assert.equal(await client.get(id), undefined);

  const store = new RemoteStore(address);
  const remember = (_, config) =>
    importedSaver.RemoteStore.of(config).put([id], "key", {}, false, { expectedRevision: 0 });
  const remembers = new StateGraph(MessagesAnnotation)
    .addNode("remember", remember)
    .addEdge(START, "remember")
    .compile({ store });
  await remembers.invoke({ messages: [] });
  await assert.rejects(remembers.invoke({ messages: [] }), required.ConflictError);
  console.log("done");
}

main(process.argv[2]);
