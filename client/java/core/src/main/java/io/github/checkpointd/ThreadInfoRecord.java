package io.github.checkpointd;

import io.github.checkpointd.internal.Times;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** This record is not public, so that a release can add a field. */
record ThreadInfoRecord(
    String id,
    long revision,
    Map<String, String> labels,
    Status status,
    String headId,
    List<String> next,
    Instant createdAt,
    Instant updatedAt,
    Optional<Instant> expiresAt,
    Optional<Duration> ttl,
    long sizeBytes,
    long checkpointCount,
    Optional<String> forkedFrom,
    int generation,
    String preview,
    Map<String, String> tags,
    Optional<Instant> answeredAt,
    Optional<Hold> hold,
    String cursor)
    implements ThreadInfo {
  record Placed(String reason, String by, Instant createdAt) implements Hold {}

  static ThreadInfo of(io.github.checkpointd.v1.Thread row) {
    var ttl = row.getRetention().getTtl();
    var hold = row.getHold();
    return new ThreadInfoRecord(
        row.getThreadId(),
        row.getRevision(),
        Map.copyOf(row.getLabelsMap()),
        Status.of(row.getStatus()),
        row.getHeadId(),
        List.copyOf(row.getNextList()),
        Times.instant(row.getCreateTime()),
        Times.instant(row.getUpdateTime()),
        row.hasExpireTime() ? Optional.of(Times.instant(row.getExpireTime())) : Optional.empty(),
        row.getRetention().hasTtl()
            ? Optional.of(Duration.ofSeconds(ttl.getSeconds(), ttl.getNanos()))
            : Optional.empty(),
        row.getSizeBytes(),
        row.getCheckpointCount(),
        row.hasForkedFrom() ? Optional.of(row.getForkedFrom().getThreadId()) : Optional.empty(),
        row.getGeneration(),
        row.getPreview(),
        Map.copyOf(row.getTagsMap()),
        row.hasAnswerTime() ? Optional.of(Times.instant(row.getAnswerTime())) : Optional.empty(),
        row.hasHold()
            ? Optional.of(
                new Placed(hold.getReason(), hold.getBy(), Times.instant(hold.getCreateTime())))
            : Optional.empty(),
        row.getCursor());
  }
}
