/** A process that approves payments when its parent says so: `approver.mjs ADDRESS`. */
import { setTimeout as sleep } from "node:timers/promises";
import { RemoteSaver } from "checkpointd/langgraph";
import { payment } from "./graphs.js";

const saver = new RemoteSaver(process.argv[2]);

process.on("message", async ({ pause, shown, revision, takesMs }) => {
  const pay = () => {
    process.send("paying");
    return sleep(takesMs);
  };
  const approved = payment(saver, pause, pay).approve(saver.expect(shown, { revision }));
  process.send({ outcome: await approved.then(() => "paid").catch((error) => error.name) });
});
process.on("disconnect", () => process.exit());
process.send("ready");
