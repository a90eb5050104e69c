package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.cloud.ai.graph.checkpoint.Checkpoint;
import com.alibaba.cloud.ai.graph.store.Store;
import com.alibaba.cloud.ai.graph.store.stores.MemoryStore;
import io.github.checkpointd.Client;
import io.github.checkpointd.springai.RemoteChatMemoryRepository;
import io.github.checkpointd.testing.Server;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.memory.ChatMemoryRepository;
import org.springframework.ai.chat.memory.InMemoryChatMemoryRepository;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.model.chat.memory.autoconfigure.ChatMemoryAutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.annotation.Bean;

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

  private ApplicationContextRunner withChatMemory() {
    return application
        .withConfiguration(AutoConfigurations.of(ChatMemoryAutoConfiguration.class))
        .withPropertyValues("checkpointd.address=" + Server.shared().address());
  }

  @Test
  void theStoreAndSpringAisChatMemoryAreOnTheServer() {
    withChatMemory()
        .withPropertyValues("checkpointd.ttl=2d")
        .run(
            context -> {
              String id = Server.newThreadId();
              context.getBean(ChatMemory.class).add(id, new UserMessage("hello"));
              var row = context.getBean(Client.class).getThread("chat:" + id).orElseThrow();
              assertThat(row.ttl()).contains(Duration.ofDays(2));
              assertThat(context.getBean(Store.class)).isInstanceOf(RemoteStore.class);
            });
  }

  @Test
  void anApplicationsOwnStoreAndRepositoryStay() {
    withChatMemory()
        .withBean(Store.class, MemoryStore::new)
        .withBean(ChatMemoryRepository.class, InMemoryChatMemoryRepository::new)
        .run(
            context ->
                assertThat(context)
                    .hasSingleBean(RemoteSaver.class)
                    .doesNotHaveBean(RemoteStore.class)
                    .doesNotHaveBean(RemoteChatMemoryRepository.class));
  }

  @Test
  void theRepositoryOfAnotherStarterStays() {
    withChatMemory()
        .withConfiguration(AutoConfigurations.of(OtherStarter.class))
        .run(
            context ->
                assertThat(context.getBeanNamesForType(ChatMemoryRepository.class))
                    .containsExactly("other"));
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

/** It is declared as Spring AI's JDBC starter is, and its name too sorts after ours. */
@AutoConfiguration(before = ChatMemoryAutoConfiguration.class)
class OtherStarter {
  @Bean
  @ConditionalOnMissingBean
  InMemoryChatMemoryRepository other() {
    return new InMemoryChatMemoryRepository();
  }
}
