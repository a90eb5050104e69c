export { Cleanup } from "./cleanup.js";
export { RemoteSaver, type RemoteSaverOptions } from "./saver.js";
export { RemoteStore, type RemoteStoreOptions } from "./store/store.js";
