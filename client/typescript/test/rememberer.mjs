/** `rememberer.mjs ADDRESS LABEL`: prints the items under the label, and moves them to a namespace of its own. */
import { createHash } from "node:crypto";
import { RemoteStore } from "checkpointd/langgraph";

const [address, label] = process.argv.slice(2);
const embedQuery = async (text) => [...createHash("sha256").update(text).digest()];
const embeddings = { embedQuery, embedDocuments: (texts) => Promise.all(texts.map(embedQuery)) };
const store = new RemoteStore(address, { index: { dims: 32, embeddings, fields: ["$", "*", "*[*]"] } });

const found = await store.search([label], { query: "tea" });
console.log(JSON.stringify({ found, namespaces: await store.listNamespaces({ prefix: [label] }) }));
for (const { namespace, key, value, revision } of found) {
  await store.put([label, "from js"], key, value);
  await store.delete(namespace, key, { expectedRevision: revision });
}
