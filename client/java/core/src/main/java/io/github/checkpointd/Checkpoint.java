package io.github.checkpointd;

import java.time.Instant;
import java.util.List;
import java.util.Map;

/** A thread's state at one point. Its values are the caller's own, and may be changed. */
public sealed interface Checkpoint permits CheckpointRecord {
  /**
   * One result of a task that ran while a checkpoint was the latest. Only LangGraph stores these.
   */
  record Write(String taskId, String key, Object value) {}

  String threadId();

  String id();

  /** The thread's revision when this was read or written. Pass it as the expected revision. */
  long revision();

  Map<String, Object> values();

  Map<String, Object> metadata();

  /** The nodes that come next. */
  List<String> next();

  /** The nodes that ran to produce it. */
  List<String> nodes();

  /** The id of its parent. It is empty if there is none. */
  String parentId();

  /** The subgraph's namespace. It is empty for the root graph. */
  String namespace();

  /** The runtime that wrote it, or empty for plain state. */
  String runtime();

  String runId();

  Instant createdAt();

  /** Keys that are not among the values, because only the graph's reducer can rebuild them. */
  List<String> deltaKeys();

  /** The results of its tasks, by task path. */
  List<Write> writes();
}
