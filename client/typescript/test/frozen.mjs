/** Makes one write, during which its test freezes it. A long freeze is one of 10 minutes more, by the wall clock. */
import { Client } from "checkpointd";

const [address, threadId, isLong] = process.argv.slice(2);
const put = new Client(address, { timeout: 1_000 }).put(threadId, {}, { expectedRevision: 0 });
const { now } = Date;
if (isLong) setTimeout(() => (Date.now = () => now() + 600_000), 900);
console.log(
  await put.then(
    () => "stored",
    ({ name }) => name,
  ),
);
