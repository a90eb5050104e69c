import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const BIN = fileURLToPath(new URL("../../../.venv/bin/", import.meta.url));

/** A real server on a SQLite file of its own. After `kill`, `start` brings it back on the same address. */
export class Server {
  folder = mkdtempSync(join(tmpdir(), "checkpointd-"));
  address = "127.0.0.1:0";

  constructor(...flags) {
    this.flags = flags;
  }

  async start() {
    const flags = ["--store", `sqlite:///${this.folder}/store.db`, "--listen", this.address, ...this.flags];
    this.process = spawn(join(BIN, "checkpointd"), ["serve", ...flags], { stdio: ["ignore", "ignore", "pipe"] });
    this.exited = once(this.process, "exit");
    this.address = await new Promise((resolve, reject) => {
      let log = "";
      this.process.stderr.on("data", (data) => {
        log += data;
        const found = /listening on ([^\s"]+:\d+)\D/.exec(log);
        if (found) resolve(found[1]);
      });
      this.exited.then(() => reject(new Error(`the server did not start:\n${log}`)), reject);
    });
    return this;
  }

  async kill(signal = "SIGKILL") {
    this.process.kill(signal);
    await this.exited;
  }

  async remove() {
    await this.kill();
    rmSync(this.folder, { recursive: true });
  }
}

/** Stands between a client and a server on loopback, counts bytes, and can lose an answer. */
export class Relay {
  #sent = [];
  received = 0;
  #sockets = new Set();
  #losing;
  #blocked;

  async start(target) {
    const [host, port] = target.split(":");
    this.server = createServer({ noDelay: true }, (client) => {
      const upstream = connect({ host, port, noDelay: true });
      for (const [socket, other] of [
        [client, upstream],
        [upstream, client],
      ]) {
        this.#sockets.add(socket);
        socket.on("error", () => {}).on("close", () => other.destroy());
      }
      client.on("data", (data) => {
        this.#sent.push(data);
        if (!this.#blocked) upstream.write(data);
      });
      upstream.on("data", (data) => {
        this.received += data.length;
        if (!this.#losing) client.write(data);
      });
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.address = `127.0.0.1:${this.server.address().port}`;
    return this;
  }

  get sent() {
    return Buffer.concat(this.#sent);
  }

  /** Swallows what the server says, until `cut`. */
  loseAnswers() {
    this.#losing = true;
  }

  /** Swallows what the client says, until `cut`. */
  block() {
    this.#blocked = true;
  }

  cut() {
    for (const socket of this.#sockets) socket.destroy();
    this.#losing = this.#blocked = false;
  }

  stop() {
    this.cut();
    this.server.close();
  }
}
