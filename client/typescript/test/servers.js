import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { CheckpointService } from "../dist/contract.js";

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

  /** Copies the database. The function that it returns puts the copy back, as a failover that loses writes does. */
  backUp() {
    const copy = `${this.folder}-backup`;
    this.process.kill("SIGSTOP");
    cpSync(this.folder, copy, { recursive: true });
    this.process.kill("SIGCONT");
    return async () => {
      await this.kill();
      rmSync(this.folder, { recursive: true });
      renameSync(copy, this.folder);
      await this.start();
    };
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

  async start(target, ownHost = "127.0.0.1", ownPort = 0) {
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
    await once(this.server.listen(ownPort, ownHost), "listening");
    this.address = `${ownHost}:${this.server.address().port}`;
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

/**
 * A proxy on loopback for unary calls. If `intercept(method, deliver)` gives a status, that is the answer. `deliver`
 * sends the request to the server all the same.
 */
export class Gateway {
  #server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
  calls = [];

  constructor(intercept) {
    this.intercept = intercept;
  }

  async start(target) {
    const [same, credentials] = [(bytes) => bytes, grpc.ServerCredentials.createInsecure()];
    this.upstream = new grpc.Client(target, grpc.credentials.createInsecure());
    for (const { name } of CheckpointService.methods.filter(({ methodKind }) => methodKind === "unary")) {
      const path = `/${CheckpointService.typeName}/${name}`;
      const handle = async ({ request }, answer) => {
        const forward = (done) => this.upstream.makeUnaryRequest(path, same, same, request, done);
        this.calls.push(name);
        const status = await this.intercept(name, () => promisify(forward)());
        if (status) answer({ code: grpc.status[status.code], details: status.message });
        else forward(answer);
      };
      this.#server.register(path, handle, same, same, "unary");
    }
    const port = await promisify(this.#server.bindAsync).call(this.#server, "127.0.0.1:0", credentials);
    this.address = `127.0.0.1:${port}`;
    return this;
  }

  stop() {
    this.#server.forceShutdown();
    this.upstream.close();
  }
}
