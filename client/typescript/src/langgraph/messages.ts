/** LangChain's messages, to and from the one shape that all runtimes share. */
import * as langchain from "@langchain/core/messages";
import { isPlainObject, Message, setOwn, type ToolCall } from "../encoding/types.js";
import { wasRead } from "../saver-state.js";

type Fields = Record<string, unknown>;
type MessageClass = new (fields: never) => langchain.BaseMessage;

/** For each role: LangChain's name for it, its class, and the class of its chunks. */
const ROLES: [string, string, MessageClass, MessageClass?][] = [
  ["system", "system", langchain.SystemMessage, langchain.SystemMessageChunk],
  ["user", "human", langchain.HumanMessage, langchain.HumanMessageChunk],
  ["assistant", "ai", langchain.AIMessage, langchain.AIMessageChunk],
  ["tool", "tool", langchain.ToolMessage, langchain.ToolMessageChunk],
  ["function", "function", langchain.FunctionMessage, langchain.FunctionMessageChunk],
  ["remove", "remove", langchain.RemoveMessage],
];
const GENERIC: (typeof ROLES)[number] = ["", "generic", langchain.ChatMessage, langchain.ChatMessageChunk];

/** The extras that each kind of message has a field for. */
const COMMON = ["additional_kwargs", "response_metadata"];
const FIELDS: Record<string, string[]> = {
  ai: [...COMMON, "invalid_tool_calls", "usage_metadata"],
  "ai chunk": [...COMMON, "invalid_tool_calls", "usage_metadata", "tool_call_chunks"],
  tool: [...COMMON, "artifact", "status", "metadata"],
};

/** Where a message keeps what LangChain.js has no field for. It is the place that Python uses. */
const KEPT = "checkpointd";

const fieldsOf = (type: string, isChunk: boolean) => (isChunk && FIELDS[`${type} chunk`]) || FIELDS[type] || COMMON;

function isEmpty(key: string, value: unknown): boolean {
  if (key === "artifact") return value === undefined;
  return value == null || ((Array.isArray(value) || isPlainObject(value)) && Object.keys(value).length === 0);
}

const withoutKept = ({ [KEPT]: _, ...additional }: Fields) => additional;

export function lowerMessage(message: langchain.BaseMessage): Message {
  const fields = message as unknown as Fields;
  const kept = message.additional_kwargs?.[KEPT];
  const isKept = isPlainObject(kept) && wasRead.has(kept);
  const foreign: Partial<Message> = isKept ? kept : {};
  const extras: Fields = {};
  const isChunk: boolean = langchain.BaseMessageChunk.isInstance(message);
  for (const key of fieldsOf(message.type, isChunk)) {
    const value = key === "additional_kwargs" && isKept ? withoutKept(message.additional_kwargs) : fields[key];
    if (!isEmpty(key, value)) extras[key] = value;
  }
  const role = ROLES.find(([, type]) => type === message.type)?.[0] ?? String(fields.role ?? message.type);
  const generic = message.type === "generic";
  let type = foreign.type;
  if (isChunk) type = ["js", generic ? "ChatMessageChunk" : "chunk"];
  else if (generic && ROLES.some(([known]) => known === role)) type ??= ["js", "ChatMessage"];
  const calls = (fields.tool_calls ?? foreign.toolCalls ?? []) as Fields[];
  return new Message({
    role,
    content: message.type === "remove" ? "" : message.content,
    id: message.id,
    name: message.name,
    toolCalls: calls.map(
      ({ id, name, args, type: _, ...rest }) => ({ id: id ?? null, name, args, ...rest }) as ToolCall,
    ),
    toolCallId: (fields.tool_call_id ?? foreign.toolCallId) as string | undefined,
    extras: foreign.extras ? { ...extras, ...foreign.extras } : extras,
    type,
  });
}

export function buildMessage(message: Message): langchain.BaseMessage {
  const own = message.type?.[0] === "js" ? message.type[1] : undefined;
  const known = own?.startsWith("ChatMessage") ? undefined : ROLES.find(([role]) => role === message.role);
  const [, type, Whole, Chunk] = known ?? GENERIC;
  const isChunk = own === "chunk" || own === "ChatMessageChunk";
  const fields: Fields = { content: message.content };
  const kept: Partial<Message> = {};
  if (message.id) fields.id = message.id;
  if (message.name) fields.name = message.name;
  if (type === "generic") fields.role = message.role;
  if (type === "ai") {
    fields.tool_calls = message.toolCalls.map(({ id, ...call }) => ({
      ...call,
      ...(id == null ? {} : { id }),
      type: "tool_call",
    }));
  } else if (message.toolCalls.length) kept.toolCalls = message.toolCalls;
  if (type === "tool") fields.tool_call_id = message.toolCallId ?? "";
  else if (message.toolCallId) kept.toolCallId = message.toolCallId;
  for (const [key, value] of Object.entries(message.extras)) {
    if (fieldsOf(type, isChunk).includes(key)) fields[key] = value;
    else {
      kept.extras ??= {};
      setOwn(kept.extras, key, value);
    }
  }
  if (message.type && !own) kept.type = message.type;
  if (Object.keys(kept).length) {
    wasRead.add(kept);
    fields.additional_kwargs = { ...(fields.additional_kwargs as Fields), [KEPT]: kept };
  }

  // The constructor reshapes the content of a message that names its output version. Stored content is final.
  const { response_metadata: metadata, ...plain } = fields;
  const built = new ((isChunk && Chunk) || Whole)(plain as never);
  if (metadata) built.response_metadata = built.lc_kwargs.response_metadata = metadata as Fields;
  return built;
}
