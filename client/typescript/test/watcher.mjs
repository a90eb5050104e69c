/** Reads one row of a watch, and neither closes it nor reads on. */
import { Client } from "../dist/index.js";

await new Client(process.argv[2]).watch("nobody").next();
console.log("read");
