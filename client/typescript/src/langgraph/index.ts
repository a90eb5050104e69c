export { Cleanup } from "./cleanup.js";
export { RemoteSaver, type RemoteSaverOptions } from "./saver.js";
