package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.checkpoint.BaseCheckpointSaver;
import io.github.checkpointd.Client;
import java.nio.file.Path;
import java.util.Optional;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;

/** Provides a {@link Client} and a {@link RemoteSaver} when {@code checkpointd.address} is set. */
@AutoConfiguration
@ConditionalOnClass(BaseCheckpointSaver.class)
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

  private static Optional<String> given(String setting) {
    return Optional.ofNullable(setting).filter(text -> !text.isEmpty());
  }
}
