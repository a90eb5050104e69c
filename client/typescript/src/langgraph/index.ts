export { Cleanup, type CleanupOptions } from "./cleanup.js";
export { RemoteSaver, type RemoteSaverOptions } from "./saver.js";
