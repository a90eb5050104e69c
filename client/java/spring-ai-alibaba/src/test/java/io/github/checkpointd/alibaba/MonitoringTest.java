package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.testing.Child;
import io.github.checkpointd.testing.Server;
import io.grpc.health.v1.HealthCheckResponse.ServingStatus;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.services.HealthStatusManager;
import io.micrometer.core.instrument.MeterRegistry;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.actuate.autoconfigure.health.HealthEndpointAutoConfiguration;
import org.springframework.boot.actuate.autoconfigure.metrics.MetricsAutoConfiguration;
import org.springframework.boot.actuate.autoconfigure.metrics.export.simple.SimpleMetricsExportAutoConfiguration;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthEndpoint;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.actuate.health.Status;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.ApplicationContext;

class MonitoringTest {
  private final ApplicationContextRunner application =
      new ApplicationContextRunner()
          .withPropertyValues(
              "checkpointd.address=" + Server.shared().address(),
              "management.endpoints.web.exposure.include=health")
          .withConfiguration(
              AutoConfigurations.of(
                  CheckpointdAutoConfiguration.class,
                  HealthEndpointAutoConfiguration.class,
                  MetricsAutoConfiguration.class,
                  SimpleMetricsExportAutoConfiguration.class));

  private static Health health(ApplicationContext context) {
    return (Health) context.getBean(HealthEndpoint.class).healthForPath("checkpointd");
  }

  @Test
  void actuatorShowsAServerThatServesAndMicrometerTimesEachCall() {
    application.run(
        context -> {
          Client client = context.getBean(Client.class);
          String threadId = Server.newThreadId();
          client.put(threadId, Map.of());
          client.put(threadId, Map.of());
          client.get(threadId);
          assertThatExceptionOfType(ConflictException.class)
              .isThrownBy(() -> client.put(threadId, Map.of(), put -> put.expectedRevision(0)));
          assertThat(health(context).getStatus()).isEqualTo(Status.UP);

          var timers =
              context.getBean(MeterRegistry.class).get("checkpointd.client.calls").timers();
          assertThat(timers)
              .allMatch(timer -> timer.totalTime(TimeUnit.NANOSECONDS) > 0)
              .map(
                  t ->
                      t.getId().getTag("method")
                          + " "
                          + t.getId().getTag("error")
                          + " "
                          + t.count())
              .containsExactlyInAnyOrder("Put none 2", "Get none 1", "Put ConflictException 1");
        });
  }

  @Test
  void healthIsDownWhileTheServerDoesNotServeOrIsGone() throws IOException {
    var statuses = new HealthStatusManager();
    var server =
        NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
            .addService(statuses.getHealthService())
            .build()
            .start();
    application
        .withPropertyValues("checkpointd.address=127.0.0.1:" + server.getPort())
        .run(
            context -> {
              statuses.setStatus("", ServingStatus.NOT_SERVING);
              assertThat(health(context).toString()).startsWith("DOWN").contains("is not serving");
              statuses.setStatus("", ServingStatus.SERVING);
              assertThat(health(context).getStatus()).isEqualTo(Status.UP);
              server.shutdownNow().awaitTermination();
              assertThat(health(context).toString()).startsWith("DOWN").contains("No answer");
            });
  }

  @Test
  void theIndicatorCanBeTurnedOff() {
    application
        .withPropertyValues("management.health.checkpointd.enabled=false")
        .run(context -> assertThat(context).hasNotFailed().doesNotHaveBean(HealthIndicator.class));
  }

  @ImportAutoConfiguration(CheckpointdAutoConfiguration.class)
  static class Plain {
    public static void main(String[] arguments) {
      try (var context = SpringApplication.run(Plain.class, arguments)) {
        context.getBean(RemoteSaver.class).client().put(Server.newThreadId(), Map.of());
        System.out.println("stored; metrics: " + context.containsBean("checkpointdMetrics") + ".");
      }
    }
  }

  @Test
  @Tag("full")
  void anApplicationRunsWithoutActuatorAndMicrometer() throws IOException {
    String path =
        Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
            .filter(jar -> !jar.matches(".*(spring-boot-actuator|micrometer-core)[^/]*\\.jar"))
            .collect(Collectors.joining(File.pathSeparator));
    String address = "--checkpointd.address=" + Server.shared().address();
    try (Child plain =
        Child.jvm(
            List.of("-cp", path),
            Plain.class,
            address,
            "--spring.main.web-application-type=none")) {
      assertThat(plain.await("stored; metrics: (\\w+)\\.")).isEqualTo("false");
    }
  }
}
