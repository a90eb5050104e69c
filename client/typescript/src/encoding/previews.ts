/** The text that stands for a state in its thread's row: that of the last message, cut short. */

const CHARACTERS = 120;
const ROLES: unknown[] = ["user", "human", "assistant", "ai"];
/** A message that only calls a tool has no text, so an earlier one stands in. */
const LOOK_BACK = 10;

/** It looks under "messages", and else at the first list of messages. Undefined means that the state has none. */
export function previewOf(values: Record<string, unknown>): string | undefined {
  const isNamed = Object.hasOwn(values, "messages");
  for (const items of isNamed ? [values.messages] : Object.values(values)) {
    if (!Array.isArray(items) || !(items.length ? textOf(items.at(-1)) !== undefined : isNamed)) continue;
    const text = items.slice(-LOOK_BACK).map(textOf).findLast(Boolean) ?? "";
    return [...text.slice(0, 2 * CHARACTERS)].slice(0, CHARACTERS).join("").toWellFormed();
  }
  return undefined;
}

/** Undefined means that it is no message. LangChain's are told by their shape, since the plain client lacks LangChain. */
function textOf(message: unknown): string | undefined {
  if (Array.isArray(message)) return message.length === 2 && ROLES.includes(message[0]) ? join(message[1]) : undefined;
  if (typeof message !== "object" || message === null || !("content" in message)) return undefined;
  const isMessage = "role" in message || "getType" in message || ("type" in message && ROLES.includes(message.type));
  return isMessage ? join(message.content) : undefined;
}

function join(content: unknown): string {
  const parts = (Array.isArray(content) ? content : [content]).map((one) => (one?.type === "text" ? one.text : one));
  return parts
    .filter((part) => typeof part === "string")
    .join("")
    .trimStart();
}
