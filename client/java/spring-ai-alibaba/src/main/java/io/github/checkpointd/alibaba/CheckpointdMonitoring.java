package io.github.checkpointd.alibaba;

import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.Client;
import io.github.checkpointd.internal.transport.Connection;
import io.micrometer.core.instrument.Timer;
import io.micrometer.core.instrument.binder.MeterBinder;
import org.springframework.boot.actuate.autoconfigure.health.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;

/** Each part has a class of its own, which is loaded only if the application has its library. */
final class CheckpointdMonitoring {
  private CheckpointdMonitoring() {}

  @ConditionalOnClass({HealthIndicator.class, ConditionalOnEnabledHealthIndicator.class})
  static class Actuator {
    @Bean
    @ConditionalOnEnabledHealthIndicator("checkpointd")
    @ConditionalOnMissingBean(name = "checkpointdHealthIndicator")
    HealthIndicator checkpointdHealthIndicator(Client client) {
      Connection connection = Connections.of(client);
      return () -> {
        Health.Builder health = Health.up().withDetail("address", connection.address());
        try {
          connection.checkHealth();
        } catch (CheckpointdException e) {
          health.down().withDetail("error", e.getMessage());
        }
        return health.build();
      };
    }
  }

  @ConditionalOnClass(MeterBinder.class)
  static class Micrometer {
    @Bean
    MeterBinder checkpointdMetrics(Client client) {
      Connection connection = Connections.of(client);
      return registry ->
          connection.listen(
              (method, time, error) ->
                  Timer.builder("checkpointd.client.calls")
                      .description("Calls to checkpointd, each with its retries")
                      .tag("method", method)
                      .tag("error", error == null ? "none" : error.getClass().getSimpleName())
                      .register(registry)
                      .record(time));
    }
  }
}
