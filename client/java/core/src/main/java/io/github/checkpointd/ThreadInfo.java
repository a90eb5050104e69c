package io.github.checkpointd;

import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * What is known of a thread without reading its state.
 *
 * @param forkedFrom the id of the thread that it was forked from
 * @param generation starts at 1, and each release adds one
 */
public record ThreadInfo(
    String id,
    long revision,
    Map<String, String> labels,
    Status status,
    String headId,
    List<String> next,
    Instant createdAt,
    Instant updatedAt,
    Optional<Instant> expiresAt,
    long sizeBytes,
    long checkpointCount,
    Optional<String> forkedFrom,
    int generation) {

  static ThreadInfo of(io.github.checkpointd.v1.Thread row) {
    return new ThreadInfo(
        row.getThreadId(),
        row.getRevision(),
        Map.copyOf(row.getLabelsMap()),
        Status.of(row.getStatus()),
        row.getHeadId(),
        List.copyOf(row.getNextList()),
        Times.instant(row.getCreateTime()),
        Times.instant(row.getUpdateTime()),
        row.hasExpireTime() ? Optional.of(Times.instant(row.getExpireTime())) : Optional.empty(),
        row.getSizeBytes(),
        row.getCheckpointCount(),
        row.hasForkedFrom() ? Optional.of(row.getForkedFrom().getThreadId()) : Optional.empty(),
        row.getGeneration());
  }
}
