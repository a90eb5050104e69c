import { Server } from "./servers.js";

export default async function setup(project) {
  // With the URL of an empty store, the shared server runs on that database and not on SQLite.
  const store = process.env.CHECKPOINTD_TEST_STORE_URL;
  const server = await new Server(...(store ? ["--store", store] : [])).start();
  project.provide("address", server.address);
  return () => server.remove();
}
