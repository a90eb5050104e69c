package io.github.checkpointd;

import java.time.Instant;
import java.util.Optional;

/** A question at which a run has stopped. */
public sealed interface Interrupt permits InterruptRecord {
  /** What a person has said to an interrupt. */
  sealed interface Answer permits InterruptRecord.Given {
    Object value();

    /** Who gave it. */
    String by();

    Instant createdAt();
  }

  String id();

  /** The node of the root graph that asks, or whose subgraph does. */
  String node();

  /** It is null for a static breakpoint. */
  Object value();

  Optional<Answer> answer();
}
