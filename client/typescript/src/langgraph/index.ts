export { RemoteSaver, type RemoteSaverOptions } from "./saver.js";
