package io.github.checkpointd;

import java.time.Instant;
import java.util.List;
import java.util.Map;

/** This record is not public, so that a release can add a field. */
record CheckpointRecord(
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
    List<String> deltaKeys,
    List<Write> writes)
    implements Checkpoint {}
