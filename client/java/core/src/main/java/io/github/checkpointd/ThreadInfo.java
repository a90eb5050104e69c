package io.github.checkpointd;

import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** What is known of a thread without reading its state. */
public sealed interface ThreadInfo permits ThreadInfoRecord {
  /** While a thread has one, nothing of it is removed. */
  sealed interface Hold permits ThreadInfoRecord.Placed {
    String reason();

    /** The name of the token that gave the reason. */
    String by();

    Instant createdAt();
  }

  String id();

  long revision();

  Map<String, String> labels();

  Status status();

  /** Its latest checkpoint, or empty if it has none. */
  String headId();

  List<String> next();

  Instant createdAt();

  Instant updatedAt();

  Optional<Instant> expiresAt();

  /** Its own time to live, where zero exempts it. Empty if it follows the server's. */
  Optional<Duration> ttl();

  long sizeBytes();

  long checkpointCount();

  /** The id of the thread that it was forked from. */
  Optional<String> forkedFrom();

  /** Starts at 1, and each release adds one. */
  int generation();

  /** The start of the last message that has text, or empty. */
  String preview();

  /** Checkpoint ids, by name. */
  Map<String, String> tags();

  /** When the latest answer at its head was given. */
  Optional<Instant> answeredAt();

  Optional<Hold> hold();

  /** For {@link Options.Threads#after}. Only the rows of a listing have one. */
  String cursor();
}
