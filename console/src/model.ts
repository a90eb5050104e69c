/** What the console's routes answer with. Times are milliseconds since 1970. */

export type Status = "unfinished" | "interrupted" | "failed" | "finished";

export interface Session {
  address: string;
  caller: string;
  tenant: string;
  can_write: boolean;
  can_hold: boolean;
  needs_upgrade: boolean;
}

export interface Thread {
  id: string;
  revision: number;
  status: Status | null;
  labels: Record<string, string>;
  tags: Record<string, string>;
  head_id: string | null;
  next: string[];
  preview: string;
  updated_at: number;
  expires_at: number | null;
  /** The thread's own, as people write it, such as "30d". */
  ttl: string | null;
  keep_last: number | null;
  size_bytes: number;
  checkpoint_count: number;
  generation: number;
  hold: { reason: string; by: string } | null;
  forked_from: [string, string] | null;
}

export interface ThreadPage<Row = Thread> {
  rows: Row[];
  cursor: string;
  damaged: number;
}

export interface InboxRow extends Thread {
  questions: { title: string; gist: string; is_answered: boolean }[];
}

export interface ThreadDetail extends Thread {
  questions: Question[];
  graph: DeclaredGraph;
}

export interface DeclaredGraph {
  nodes: string[];
  edges: { source: string; target: string; conditional: boolean }[];
}

/** Names a checkpoint. An empty id stands for the latest. */
export interface Place {
  thread: string;
  namespace: string;
  id: string;
}

export interface Step {
  id: string;
  namespace: string;
  parent_id: string | null;
  owner: { namespace: string; id: string } | null;
  nodes: string[];
  next: string[];
  status: Status | null;
  run_id: string | null;
  runtime: string;
  restored: boolean;
  preview: string;
  time: number;
}

export interface DrawnStep extends Step {
  /** Two characters for each level: `: ` is a subgraph, `|-` starts a branch, `| ` continues it, and `* ` ends. */
  lines: string;
  starts_run: boolean;
}

export interface HistoryPage {
  steps: DrawnStep[];
  has_earlier: boolean;
}

export type Path = (string | number)[];

/** The start of a value. The rest is fetched when someone asks for it. */
export type Value =
  | { kind: "scalar"; text: string }
  | { kind: "opaque"; text: string }
  | { kind: "text"; text: string; size: number; end: number }
  | { kind: "list" | "map"; size: number; summary: string; entries: [string | number, Value][] };

export interface Change {
  path: Path;
  old?: Value;
  new?: Value;
  nodes?: string[];
  /** For two texts of several lines: those of a unified diff, where `@` is a gap. */
  lines: string[] | null;
}

export interface Diff {
  changes: Change[];
  total: number;
  keys: string[];
}

export interface Message {
  index: number;
  role: string;
  name: string;
  content: Value;
  content_path: Path | null;
  attachments: string[];
  failed: boolean;
  is_new: boolean;
  calls: { name: string; arguments: Value; path: Path | null; result: Message | null }[];
}

export interface Conversation {
  /** A digest of the first message. It changes when a summary takes the place of earlier ones. */
  opening: number;
  earlier: number;
  messages: Message[];
}

export interface Failure {
  nodes: string[];
  text: string;
}

/** Why a run ended at a checkpoint that has next nodes. */
export interface Stop {
  failures: Failure[];
  asked: boolean;
}

export interface KeyHistoryPage {
  entries: { step: Step; nodes: string[]; diff: Diff; is_cut: boolean }[];
  cursor: string | null;
}

export interface StepDetail {
  step: Step;
  state: Value;
  rebuilt: string[];
  opaque: boolean;
  metadata: Value;
  /** Null if the parent has been pruned. */
  diff: Diff | null;
  conversation: Conversation | null;
  /** How many tasks ran in the step, as far as its runtime tells. */
  tasks: number;
  failures: Failure[];
}

export type Decision = "approve" | "edit" | "reject" | "respond";

export interface Action {
  name: string;
  description: string;
  arguments: { name: string; text: string; is_text: boolean }[];
  allowed: Decision[];
  takes_reason: boolean;
}

export interface Question {
  id: string;
  /** Two questions of one node share an id, and this tells them apart. */
  digest: number;
  node: string;
  title: string;
  kind: "approval" | "breakpoint" | "opaque" | "other";
  value: Value;
  actions: Action[];
  answer: { value: Value; by: string; time: number } | null;
}

export interface Memory {
  namespace: string[];
  key: string;
  revision: number;
  updated_at: number;
  expires_at: number | null;
}
