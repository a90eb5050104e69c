import { isDeepStrictEqual } from "node:util";
import { checkFunction, checkOptions } from "../arguments.js";
import type { Receipt } from "../contract.js";
import { decode } from "../encoding/decoder.js";
import { encode } from "../encoding/encoder.js";
import type { Dialect } from "../encoding/types.js";
import { EffectUnknownError, InvalidArgumentError, ReceiptMismatchError } from "../errors.js";
import type { Session } from "./session.js";
import { inline, inlineBytes } from "./sharing.js";

export interface OnceOptions<T> {
  /** What the effect is called with. The same key with other arguments is a ReceiptMismatchError. */
  args?: unknown;
  /**
   * Called in place of the effect if an earlier attempt began it and recorded no result. Ask the other service, or
   * call it again with the same idempotency key. Without this, such an attempt is an EffectUnknownError.
   */
  onUnknown?: (idempotencyKey: string) => T | Promise<T>;
}

export interface Codec {
  encode(value: unknown): Uint8Array | Promise<Uint8Array>;
  decode(data: Uint8Array): unknown;
}

export function codecOf(dialect: Dialect): Codec {
  return { encode: (value) => encode(value, dialect), decode: (data) => decode(data, dialect) };
}

export async function once<T>(
  session: Session,
  codec: Codec,
  threadId: string,
  key: string,
  effect: (idempotencyKey: string) => T | Promise<T>,
  options: OnceOptions<T>,
): Promise<T> {
  // Arguments are checked before the intent is recorded. A mistake found after it would leave the effect's outcome unknown for good.
  checkOptions("once", options, ["args", "onUnknown"]);
  checkFunction("The effect", effect);
  if (options.onUnknown !== undefined) checkFunction("onUnknown", options.onUnknown);
  if (typeof key !== "string" || !key.isWellFormed()) {
    throw new InvalidArgumentError("A receipt's key must be well-formed text.");
  }
  const args = await codec.encode(options.args ?? null);
  const request = { threadId, key, leaseId: session.leases.idFor(threadId), arguments: inline(args) };
  const { created, receipt } = await session.connection.call("recordIntent", request);
  const { idempotencyKey, arguments: first, result } = receipt as Receipt;
  const name = JSON.stringify(key.slice(0, 80));

  // The arguments are compared by value, because the order of keys, the language and an encrypting serializer all change the bytes.
  if (!created && !isDeepStrictEqual(first ? await codec.decode(inlineBytes(first)) : null, await codec.decode(args))) {
    throw new ReceiptMismatchError(`The receipt ${name} was made with other arguments. Give this effect its own key.`);
  }
  if (result) return (await codec.decode(inlineBytes(result))) as T;
  const attempt = created ? effect : options.onUnknown;
  if (!attempt) {
    const advice = `Ask the other service about the idempotency key ${idempotencyKey}, in onUnknown.`;
    throw new EffectUnknownError(
      `An earlier attempt began ${name}, and its outcome is unknown. ${advice}`,
      idempotencyKey,
    );
  }
  const outcome = inline(await codec.encode(await attempt(idempotencyKey)));
  const answer = await session.connection.call("recordResult", { threadId, key, idempotencyKey, result: outcome });
  // The first result stays, and every attempt sees that one.
  return (await codec.decode(inlineBytes(answer.receipt?.result ?? outcome))) as T;
}
