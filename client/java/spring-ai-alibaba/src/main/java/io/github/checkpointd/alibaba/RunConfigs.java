package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.RunnableConfig;
import io.github.checkpointd.internal.graphs.Configs;
import java.util.Optional;

final class RunConfigs implements Configs<RunnableConfig> {
  @Override
  public String runtime() {
    return "spring-ai-alibaba";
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
  public RunnableConfig withMetadata(RunnableConfig config, String key, String value) {
    return RunnableConfig.builder(config).addMetadata(key, value).build();
  }

  @Override
  public RunnableConfig configOf(String threadId) {
    return RunnableConfig.builder().threadId(threadId).build();
  }
}
