/** What is here is promised to users. Names may be added, and never changed or removed. */
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { expect, test } from "vitest";
import * as checkpointd from "../dist/index.js";
import * as langgraph from "../dist/langgraph/index.js";
import { collect, newClient, newSaver, newStore } from "./fixtures.js";

const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");
const words = (text) => text.trim().split(/\s+/).sort();

/** From the declarations, so that types count too. */
function exported(entry) {
  const text = read(JSON.parse(read("package.json")).exports[entry].types);
  expect(text).not.toContain("*");
  return words([...text.matchAll(/\{(.*?)\}/gs)].map(([, names]) => names.replace(/\btype\b|,/g, " ")).join(" "));
}

test("the package has two entry points, which export these names", () => {
  expect(Object.keys(JSON.parse(read("package.json")).exports)).toEqual([".", "./langgraph"]);
  expect(exported(".")).toEqual(
    words(`Client Message Opaque TypedText
      Answer Checkpoint ClientOptions Duration Interrupt Lease Saved Status Thread ToolCall Write
      AccessDeniedError AlreadyExistsError CheckpointdError ConflictError DataLossError EffectUnknownError
      GraphChangedError HandoffError InvalidArgumentError LeaseHeldError LeaseLostError LimitExceededError NotFoundError
      OutcomeUnknownError ReceiptMismatchError StoreFullError UnavailableError HeldError KeyMissingError`),
  );
  expect(exported("./langgraph")).toEqual(
    words("Cleanup RemoteSaver RemoteSaverOptions RemoteStore RemoteStoreOptions"),
  );
});

test("the client, the saver and the store have these members, besides those of LangGraph's savers", () => {
  const members = (instance) => [
    ...Object.keys(instance),
    ...Object.getOwnPropertyNames(Object.getPrototypeOf(instance)),
  ];
  expect(members(newClient()).sort()).toEqual(
    words(`constructor close delete deleteThreads fork get getThread lease list listThreads once prune put release
      updateThread answer interrupts restore tag undo untag watch watchThreads hold liftHold`),
  );
  const inherited = new BaseCheckpointSaver();
  expect(
    members(newSaver())
      .filter((name) => !(name in inherited))
      .sort(),
  ).toEqual(
    words(
      "client close deleteThread expect fork getTuple lease list once put putWrites revision describe restore undo",
    ),
  );
  expect(members(newStore()).sort()).toEqual(
    words("batch close constructor delete deleteNamespace get listNamespaces put search"),
  );
  expect(Object.getOwnPropertyNames(langgraph.RemoteStore).sort()).toEqual(words("length name of prototype"));
});

test("each call takes these options, and refuses any other before it does anything", async () => {
  const [client, saver, id] = [newClient(), newSaver(), randomUUID()];
  const [config, work] = [{ configurable: { thread_id: id } }, () => expect.unreachable()];
  const [connection, store] = ["timeout token tlsCa tlsCert tlsKey cacheBytes", newStore()];
  const calls = [
    [(options) => new checkpointd.Client(undefined, options), connection],
    [(options) => client.put(id, {}, options), "expectedRevision parentId metadata next status labels ttl keepLast"],
    [(options) => client.get(id, options), "checkpointId namespace generation"],
    [(options) => collect(client.list(id, options)), "before filter limit state namespace generation"],
    [(options) => client.fork(id, `${id}-b`, options), "checkpointId scope labels generation"],
    [(options) => client.delete(id, options), "expectedRevision"],
    [(options) => client.release(id, options), "expectedRevision"],
    [(options) => client.prune(id, options), "keepLast runIds released dryRun"],
    [(options) => collect(client.listThreads(options)), "labels status idleFor next after limit"],
    [(options) => collect(client.watch(id, options)), "signal"],
    [(options) => collect(client.watchThreads(options)), "labels status next signal"],
    [(options) => client.undo(id, options), "expectedRevision"],
    [(options) => client.restore(id, "checkpoint", options), "values next expectedRevision"],
    [(options) => client.tag(id, "name", options), "checkpointId"],
    [(options) => client.answer(id, "question", true, options), "expectedRevision by"],
    [(options) => saver.restore(config, options), "expectedRevision"],
    [(options) => client.deleteThreads(options), "labels status idleFor"],
    [(options) => client.updateThread(id, options), "labels removeLabels ttl keepLast resetRetention"],
    [(options) => client.lease(id, work, options), "ttl wait holder signal"],
    [(options) => client.once(id, "key", work, options), "args onUnknown"],
    [
      (options) => new langgraph.RemoteSaver(undefined, options),
      `onConflict serde excludeMetadata labels fixedLabels ttl keepLast ${connection}`,
    ],
    [(options) => new langgraph.Cleanup(options), "onInterrupt onFinish"],
    [(options) => saver.fork(config, `${id}-b`, options), "scope labels"],
    [(options) => saver.expect(config, options), "revision"],
    [(options) => saver.lease(config, work, options), "ttl wait holder signal"],
    [(options) => saver.once(config, "key", work, options), "args onUnknown"],
    [(options) => new langgraph.RemoteStore(undefined, options), "index ttl timeout token tlsCa tlsCert tlsKey"],
    [(index) => new langgraph.RemoteStore(undefined, { index }), "dims embeddings fields"],
    [(ttl) => new langgraph.RemoteStore(undefined, { ttl }), "defaultTtl refreshOnRead sweepIntervalMinutes"],
    [(options) => store.get([id], "key", options), "refreshTtl"],
    [(options) => store.put([id], "key", {}, undefined, options), "ttl expectedRevision"],
    [(options) => store.delete([id], "key", options), "expectedRevision"],
    [(options) => store.search([id], options), "filter query limit offset refreshTtl"],
    [(options) => store.listNamespaces(options), "prefix suffix maxDepth limit offset"],
  ];
  const saved = await client.put(id, {});
  for (const [call, known] of calls) {
    for (const options of [{ expected_revision: 0 }, "a-checkpoint-id", null]) {
      const error = await (async () => call(options))().catch((error) => error);
      expect(error, String(call)).toBeInstanceOf(checkpointd.InvalidArgumentError);
      expect(/Its options are (.*)\./.exec(error.message)[1].split(", ").sort()).toEqual(words(known));
    }
  }
  expect(await client.get(id)).toMatchObject(saved);
});
