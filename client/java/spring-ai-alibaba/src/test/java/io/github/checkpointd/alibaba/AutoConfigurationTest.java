package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.cloud.ai.graph.checkpoint.Checkpoint;
import io.github.checkpointd.Client;
import io.github.checkpointd.testing.Server;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;

class AutoConfigurationTest {
  private final ApplicationContextRunner application =
      new ApplicationContextRunner()
          .withConfiguration(AutoConfigurations.of(CheckpointdAutoConfiguration.class));

  @Test
  void springBootFindsIt() {
    assertThat(ImportCandidates.load(AutoConfiguration.class, null))
        .contains(CheckpointdAutoConfiguration.class.getName());
  }

  @Test
  void anAddressGivesASaverThatWorks() {
    application
        .withPropertyValues(
            "checkpointd.address=" + Server.shared().address(),
            "checkpointd.on-conflict=branch",
            "checkpointd.ttl=2d",
            "checkpointd.keep-last=5",
            "checkpointd.messages=spring-ai")
        .run(
            context -> {
              String threadId = Server.newThreadId();
              context.getBean(Client.class).put(threadId, Map.of("a", 1));
              var checkpoint =
                  context.getBean(RemoteSaver.class).get(new AlibabaGraphs().config(threadId));
              assertThat(checkpoint.orElseThrow().getState()).isEqualTo(Map.of("a", 1));
              context
                  .getBean(RemoteSaver.class)
                  .put(
                      new AlibabaGraphs().config(threadId),
                      Checkpoint.builder()
                          .state(Map.of())
                          .nodeId("__START__")
                          .nextNodeId("a")
                          .build());
              assertThat(
                      context.getBean(Client.class).getThread(threadId).orElseThrow().expiresAt())
                  .isPresent();
            });
  }

  @Test
  void withoutAnAddressThereIsNoSaver() {
    application.run(context -> assertThat(context).doesNotHaveBean(RemoteSaver.class));
  }

  @Test
  void aBadSettingStopsTheApplication() {
    application
        .withPropertyValues("checkpointd.address=127.0.0.1:7733", "checkpointd.timeout=1h")
        .run(
            context -> assertThat(context).getFailure().hasMessageContaining("at most 10 minutes"));
  }
}
