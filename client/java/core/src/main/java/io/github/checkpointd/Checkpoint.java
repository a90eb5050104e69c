package io.github.checkpointd;

import java.time.Instant;
import java.util.List;
import java.util.Map;

/**
 * A thread's state at one point. Its values are the caller's own, and may be changed.
 *
 * @param revision the thread's, when this was read or written; pass it as the expected revision
 * @param parentId empty for none
 * @param runtime the runtime that wrote it, or empty for plain state
 * @param nodes the nodes that ran to produce it
 * @param next the nodes that come next
 * @param deltaKeys keys that are not among the values, because only the graph's reducer can rebuild
 *     them
 */
public record Checkpoint(
    String threadId,
    String id,
    long revision,
    Map<String, Object> values,
    Map<String, Object> metadata,
    List<String> next,
    List<String> nodes,
    String parentId,
    String namespace,
    String runtime,
    String runId,
    Instant createdAt,
    List<String> deltaKeys) {}
