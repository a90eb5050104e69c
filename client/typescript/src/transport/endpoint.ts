import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { BlockList } from "node:net";
import { type ChannelCredentials, credentials } from "@grpc/grpc-js";
import { InvalidArgumentError } from "../errors.js";

export interface AccessOptions {
  /** A bearer token. Default: `CHECKPOINTD_TOKEN`. */
  token?: string;
  /** The PEM file of the authority that signed the server's certificate. Default: `CHECKPOINTD_TLS_CA`. */
  tlsCa?: string;
  /** The PEM file of this client's certificate, for mutual TLS. Default: `CHECKPOINTD_TLS_CERT`. */
  tlsCert?: string;
  /** The PEM file of that certificate's key. Default: `CHECKPOINTD_TLS_KEY`. */
  tlsKey?: string;
}

export interface Endpoint {
  target: string;
  credentials: ChannelCredentials;
  token?: string;
}

function readPem(option: string, path: string | undefined): Buffer | null {
  try {
    return path ? readFileSync(path) : null;
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    // The path is left out: a key's text may have been given in its place.
    throw new InvalidArgumentError(`${option} must be the path of a PEM file, but reading it gave ${code}.`);
  }
}

const LOCAL = new BlockList();
LOCAL.addSubnet("127.0.0.0", 8);
LOCAL.addAddress("0.0.0.0");
LOCAL.addSubnet("::", 127, "ipv6");

/** Whether the target is on this machine. A proxy would take such an address for its own. */
export function isLocal(target: string): boolean {
  const host = target.replace(/^dns:(\/\/[^/]*\/)?|:\d+$|[[\]]/g, "");
  return /^unix:|(^|\.)localhost\.?$/i.test(host) || LOCAL.check(host, host.includes(":") ? "ipv6" : "ipv4");
}

export function resolveEndpoint(address: string | undefined, options: AccessOptions): Endpoint {
  const { env } = process;
  const given = address ?? (env.CHECKPOINTD_ADDRESS || "127.0.0.1:7733");
  const target = typeof given === "string" ? given.replace(/^tls:\/\//, "") : "";
  if (!target || /^(https?|grpcs?):\/\//.test(target)) {
    throw new InvalidArgumentError("The address must be HOST:PORT, or tls://HOST:PORT.");
  }
  const token = (options.token ?? env.CHECKPOINTD_TOKEN)?.trim() || undefined;
  if (token && !/^[!-~]+$/.test(token)) throw new InvalidArgumentError("A token is printable ASCII with no spaces.");
  const ca = readPem("tlsCa", options.tlsCa ?? env.CHECKPOINTD_TLS_CA);
  const cert = readPem("tlsCert", options.tlsCert ?? env.CHECKPOINTD_TLS_CERT);
  const key = readPem("tlsKey", options.tlsKey ?? env.CHECKPOINTD_TLS_KEY);
  if (!cert !== !key) throw new InvalidArgumentError("Mutual TLS needs both tlsCert and tlsKey.");
  if (target === given && !ca && !cert) return { target, token, credentials: credentials.createInsecure() };
  try {
    // Node.js ignores an authority that it cannot parse, and each handshake would then fail until the deadline.
    if (ca) new X509Certificate(ca);
    return { target, token, credentials: credentials.createSsl(ca, key, cert) };
  } catch (cause) {
    throw new InvalidArgumentError(`The TLS files cannot be used: ${(cause as Error).message}`);
  }
}
