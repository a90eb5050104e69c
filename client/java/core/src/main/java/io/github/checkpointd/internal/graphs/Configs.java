package io.github.checkpointd.internal.graphs;

import java.util.Optional;

/**
 * Reads and makes one runtime's configs.
 *
 * @param <C> its RunnableConfig
 */
public interface Configs<C> {
  /** The key in a config's metadata of the token that stands for its run. */
  String RUN = "checkpointd.run";

  /** The name that its checkpoints are stored with. */
  String runtime();

  Optional<String> threadIdOf(C config);

  Optional<String> checkpointIdOf(C config);

  Optional<Object> metadataOf(C config, String key);

  C withMetadata(C config, String key, String value);

  C configOf(String threadId);
}
