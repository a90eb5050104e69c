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

  C withMetadata(C config, String key, Object value);

  C configOf(String threadId);

  C withCheckpointId(C config, String checkpointId);

  /** The name of the graph that runs with this config, where the runtime tells it. */
  default Optional<String> graphNameOf(C config) {
    return Optional.empty();
  }

  /** Adds what the runtime needs in order to take the answer to a question. */
  default C withAnswer(C config, Object question, Object answer) {
    return config;
  }
}
