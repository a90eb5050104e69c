package io.github.checkpointd.langgraph4j;

import io.github.checkpointd.internal.graphs.Configs;
import java.lang.reflect.Field;
import java.util.Map;
import java.util.Optional;
import org.bsc.langgraph4j.RunnableConfig;

final class RunConfigs implements Configs<RunnableConfig> {
  private static final Field METADATA = metadataField();

  @Override
  public String runtime() {
    return "langgraph4j";
  }

  @Override
  public Optional<String> threadIdOf(RunnableConfig config) {
    return config.threadId();
  }

  @Override
  public Optional<String> checkpointIdOf(RunnableConfig config) {
    return config.checkPointId();
  }

  @Override
  public Optional<Object> metadataOf(RunnableConfig config, String key) {
    return config.metadata(key);
  }

  @Override
  public RunnableConfig withMetadata(RunnableConfig config, String key, Object value) {
    return RunnableConfig.builder(config).putMetadata(key, value).build();
  }

  @Override
  public RunnableConfig configOf(String threadId) {
    return RunnableConfig.builder().threadId(threadId).build();
  }

  @Override
  public RunnableConfig withCheckpointId(RunnableConfig config, String checkpointId) {
    return RunnableConfig.builder(config).checkPointId(checkpointId).build();
  }

  private static Field metadataField() {
    try {
      Field field = RunnableConfig.class.getDeclaredField("metadata");
      field.setAccessible(true);
      return field;
    } catch (NoSuchFieldException e) {
      throw unsupported(e);
    }
  }

  /**
   * LangGraph4j ignores the config that a saver returns, and copies its own before each node. So
   * the only way to know a run at its next save is to mark that config in place. It belongs to the
   * run: the user's is never passed to a step's save.
   */
  static void mark(RunnableConfig config, String key, String value) {
    try {
      METADATA.set(config, METADATA.get(config.updateMetadata(Map.of(key, value))));
    } catch (IllegalAccessException e) {
      throw unsupported(e);
    }
  }

  private static IllegalStateException unsupported(Exception cause) {
    return new IllegalStateException(
        "This saver cannot follow the runs of this LangGraph4j. Use a 1.8 release.", cause);
  }
}
