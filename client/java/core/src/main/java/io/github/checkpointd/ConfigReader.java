package io.github.checkpointd;

import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.v1.ThreadChanges;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Reads what a runtime's config says to the saver: its place, run, lease, expectation and labels.
 */
record ConfigReader<C>(
    Configs<C> configs,
    GraphCheckpoints checkpoints,
    List<String> fixedLabels,
    ThreadChanges retention) {
  static final String LEASE = "checkpointd.lease.";

  /** An id is a subgraph's only if the parent thread has that namespace. */
  Place locate(String name) {
    return Place.splits(name).stream()
        .map(Place.Split::place)
        .filter(checkpoints::exist)
        .findFirst()
        .orElse(new Place(name, ""));
  }

  String name(C config) {
    return configs.threadIdOf(config).orElse(Place.DEFAULT);
  }

  String token(C config) {
    return (String) configs.metadataOf(config, Configs.RUN).orElse(null);
  }

  String leaseId(C config, Place place) {
    return (String) configs.metadataOf(config, LEASE + place.threadId()).orElse("");
  }

  ThreadChanges.Builder changes(C config) {
    if (!(configs.metadataOf(config, GraphSaver.LABELS).orElse(Map.of())
        instanceof Map<?, ?> given)) {
      throw new InvalidArgumentException(GraphSaver.LABELS + " must be a Map of text to text.");
    }
    Map<String, String> labels = new HashMap<>();
    given.forEach((key, value) -> labels.put(String.valueOf(key), String.valueOf(value)));
    ThreadChanges.Builder changes = retention.toBuilder();
    for (String name : fixedLabels) {
      Optional.ofNullable(labels.remove(name))
          .or(() -> configs.metadataOf(config, name).map(String::valueOf))
          .ifPresent(value -> changes.putFixedLabels(name, value));
    }
    return changes.putAllLabels(labels);
  }

  Optional<Expectation> expectation(C config) {
    return Expectation.carriedBy(configs, config)
        .filter(it -> configs.checkpointIdOf(config).equals(Optional.of(it.checkpointId())));
  }
}
