import { Server } from "./servers.js";

export default async function setup(project) {
  const server = await new Server().start();
  project.provide("address", server.address);
  return () => server.remove();
}
