package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.RunnableConfig;
import io.github.checkpointd.internal.graphs.Configs;
import java.util.Optional;
import java.util.stream.Stream;

final class RunConfigs implements Configs<RunnableConfig> {
  // The milestones lack this method, and resume only with feedback.
  private static final boolean RESUMES_BY_ID =
      Stream.of(RunnableConfig.Builder.class.getMethods())
          .anyMatch(method -> method.getName().equals("resume"));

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
  public RunnableConfig withMetadata(RunnableConfig config, String key, Object value) {
    return RunnableConfig.builder(config).addMetadata(key, value).build();
  }

  @Override
  public RunnableConfig configOf(String threadId) {
    return RunnableConfig.builder().threadId(threadId).build();
  }

  @Override
  public RunnableConfig withCheckpointId(RunnableConfig config, String checkpointId) {
    return RunnableConfig.builder(config).checkPointId(checkpointId).build();
  }

  @Override
  public Optional<String> graphNameOf(RunnableConfig config) {
    return config.metadata("_AGENT_").map(String::valueOf);
  }

  @Override
  public RunnableConfig withAnswer(RunnableConfig config, Object question, Object answer) {
    // A run with feedback cannot enter a new subgraph, so a breakpoint gets none unless it must.
    return question == null && RESUMES_BY_ID
        ? config
        : RunnableConfig.builder(config)
            .addHumanFeedback(Approvals.feedback(question, answer))
            .build();
  }
}
