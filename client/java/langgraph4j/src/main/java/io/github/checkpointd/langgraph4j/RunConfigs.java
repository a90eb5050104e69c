package io.github.checkpointd.langgraph4j;

import java.lang.reflect.Field;
import java.util.Map;
import org.bsc.langgraph4j.RunnableConfig;

/**
 * LangGraph4j ignores the config that a saver returns, and copies its own before each node. So the
 * only way to know a run at its next save is to mark that config in place. It belongs to the run:
 * the user's is never passed to a step's save.
 */
final class RunConfigs {
  private static final Field METADATA = metadataField();

  private RunConfigs() {}

  private static Field metadataField() {
    try {
      Field field = RunnableConfig.class.getDeclaredField("metadata");
      field.setAccessible(true);
      return field;
    } catch (NoSuchFieldException e) {
      throw unsupported(e);
    }
  }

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
