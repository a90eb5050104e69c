package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.checkpoint.BaseCheckpointSaver;
import com.alibaba.cloud.ai.graph.store.Store;
import io.github.checkpointd.Client;
import io.github.checkpointd.springai.RemoteChatMemoryRepository;
import java.nio.file.Path;
import java.util.Optional;
import org.springframework.ai.chat.memory.ChatMemoryRepository;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigureOrder;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.Ordered;

/**
 * When {@code checkpointd.address} is set, provides a {@link Client}, and for the runtimes that the
 * application has a saver, a store and a chat memory repository.
 */
// It comes before Spring AI's repository in memory, and after those of other starters.
@AutoConfiguration(
    beforeName =
        "org.springframework.ai.model.chat.memory.autoconfigure.ChatMemoryAutoConfiguration")
@AutoConfigureOrder(Ordered.LOWEST_PRECEDENCE)
@ConditionalOnProperty("checkpointd.address")
@EnableConfigurationProperties(CheckpointdProperties.class)
@Import({CheckpointdMonitoring.Actuator.class, CheckpointdMonitoring.Micrometer.class})
public class CheckpointdAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  Client checkpointdClient(CheckpointdProperties settings) {
    Client.Builder builder = Client.builder().address(settings.address());
    given(settings.token()).ifPresent(builder::token);
    given(settings.tlsCa()).map(Path::of).ifPresent(builder::tlsCa);
    given(settings.tlsCert()).map(Path::of).ifPresent(builder::tlsCert);
    given(settings.tlsKey()).map(Path::of).ifPresent(builder::tlsKey);
    Optional.ofNullable(settings.timeout()).ifPresent(builder::timeout);
    Optional.ofNullable(settings.cacheBytes()).ifPresent(builder::cacheBytes);
    Optional.ofNullable(settings.messages()).ifPresent(builder::messages);
    return builder.allowTypes(settings.allowTypes().toArray(String[]::new)).build();
  }

  @ConditionalOnClass(BaseCheckpointSaver.class)
  static class Graphs {
    @Bean
    @ConditionalOnMissingBean
    RemoteSaver checkpointdSaver(Client client, CheckpointdProperties settings) {
      return new RemoteSaver(
          client,
          saver -> {
            Optional.ofNullable(settings.onConflict()).ifPresent(saver::onConflict);
            Optional.ofNullable(settings.ttl()).ifPresent(saver::ttl);
            Optional.ofNullable(settings.keepLast()).ifPresent(saver::keepLast);
            Optional.ofNullable(settings.clearOnFinish()).ifPresent(saver::clearOnFinish);
            Optional.ofNullable(settings.branchById()).ifPresent(saver::branchById);
            saver.fixedLabels(settings.fixedLabels().toArray(String[]::new));
          });
    }

    @Bean
    GraphBeans checkpointdGraphBeans(ListableBeanFactory beans) {
      return new GraphBeans(beans);
    }

    @Bean
    @ConditionalOnMissingBean(Store.class)
    RemoteStore checkpointdStore(Client client) {
      return new RemoteStore(client);
    }
  }

  @ConditionalOnClass(ChatMemoryRepository.class)
  static class Chats {
    @Bean
    @ConditionalOnMissingBean(ChatMemoryRepository.class)
    RemoteChatMemoryRepository checkpointdChatMemoryRepository(
        Client client, CheckpointdProperties settings) {
      return new RemoteChatMemoryRepository(
          client,
          (conversationId, put) -> {
            Optional.ofNullable(settings.ttl()).ifPresent(put::ttl);
            Optional.ofNullable(settings.keepLast()).ifPresent(put::keepLast);
          });
    }
  }

  private static Optional<String> given(String setting) {
    return Optional.ofNullable(setting).filter(text -> !text.isEmpty());
  }
}
