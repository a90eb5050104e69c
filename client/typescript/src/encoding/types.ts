/** The values of docs/encoding.md that JavaScript has no type for. */
import { InvalidArgumentError } from "../errors.js";

export const MAX_DEPTH = 200;

export const Extension = {
  datetime: 1,
  date: 2,
  uuid: 3,
  decimal: 4,
  set: 5,
  message: 6,
  record: 7,
  opaque: 8,
  json: 9,
} as const;

const DAY = String.raw`[+-]?\d{4,9}-\d\d-\d\d`;
const FORMS = {
  uuid: /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i,
  decimal: /^[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|infinity|s?nan\d*)$/i,
  date: new RegExp(`^${DAY}$`),
  datetime: new RegExp(String.raw`^${DAY}T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-][\d:.]+)?$`),
};

/** A UUID, a decimal, a date, or a date and time with no offset. It keeps its type for other languages. */
export class TypedText {
  constructor(
    readonly type: "uuid" | "decimal" | "date" | "datetime",
    readonly text: string,
  ) {
    // No language could read a thread that held it.
    if (!FORMS[type]?.test(text)) throw new InvalidArgumentError(`This text is not in the form of a ${type}.`);
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }
}

/** A value that only its owner's serializer can read. Written again, it is unchanged. */
export class Opaque {
  constructor(
    readonly language: string,
    readonly format: string,
    readonly data: Uint8Array,
  ) {}
}

/** An extension from a newer release. */
export class UnknownExtension extends Opaque {
  constructor(
    readonly code: number,
    data: Uint8Array,
  ) {
    super("", `extension ${code}`, data);
  }
}

export interface ToolCall {
  id?: string | null;
  name: string;
  args: Record<string, unknown>;
}

/** A chat message, as a client with no graph runtime sees it. */
export class Message {
  role: string;
  content: string | unknown[];
  id?: string;
  name?: string;
  toolCalls: ToolCall[];
  toolCallId?: string;
  extras: Record<string, unknown>;
  /** The language and name of the writer's class, if the role does not imply it. */
  type?: [string, string];

  constructor(fields: Pick<Message, "role" | "content"> & Partial<Message>) {
    this.role = fields.role;
    this.content = fields.content;
    this.id = fields.id;
    this.name = fields.name;
    this.toolCalls = fields.toolCalls ?? [];
    this.toolCallId = fields.toolCallId;
    this.extras = fields.extras ?? {};
    this.type = fields.type;
  }
}

/** A value of a named type, on its way to or from the record extension. */
export class TypedObject {
  constructor(
    readonly language: string,
    readonly type: string,
    readonly value: unknown,
  ) {}
}

/** What a graph runtime adds to the encoding. Each `build` returns its argument if it has nothing better. */
export interface Dialect {
  /** Returns the portable form of one of the runtime's objects. */
  lower?(value: object): Message | TypedObject | undefined;
  /** Whether an object that was lowered will be built again with its own class. */
  keepsClass?(value: object): boolean;
  /** This is written in place of a reference to an enclosing object. Without it, a cycle is an error. */
  cycle?: string;
  /** Whether to give no warning for a value that will not come back as it was. */
  isQuiet?: boolean;
  build?(value: Message | TypedObject | Opaque): unknown;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Sets a key that came from stored data, where `__proto__` is a key like any other. */
export function setOwn(target: Record<string, unknown>, key: string, value: unknown): void {
  if (key !== "__proto__") target[key] = value;
  else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}
