package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.github.checkpointd.testing.Proxy;
import io.github.checkpointd.testing.Server;
import io.github.checkpointd.v1.CheckpointServiceGrpc;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.GetResponse;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.PutResponse;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** A failure means the same in every language. */
@Timeout(120)
class ErrorVectorsTest {
  private static JsonNode vectors(String kind) throws IOException {
    var file = Server.REPOSITORY.resolve("tests/vectors/errors.json").toFile();
    return new ObjectMapper().readTree(file).get(kind);
  }

  static Iterable<JsonNode> statuses() throws IOException {
    return vectors("statuses");
  }

  private static void requireErrors(int port, JsonNode vector) {
    try (Client client =
        Client.builder().address("127.0.0.1:" + port).timeout(Duration.ofSeconds(2)).build()) {
      var read = CompletableFuture.supplyAsync(() -> catchThrowable(() -> client.get("t")));
      assertThat(nameOf(catchThrowable(() -> client.put("t", Map.of()))))
          .isEqualTo(vector.get("write").asText());
      assertThat(nameOf(read.join())).isEqualTo(vector.get("read").asText());
    }
  }

  private static String nameOf(Throwable error) {
    return error.getClass().getSimpleName().replace("Exception", "");
  }

  @ParameterizedTest
  @MethodSource("statuses")
  void aBareStatusIsTheErrorThatTheVectorsGive(JsonNode vector) throws IOException {
    var code = Status.Code.valueOf(vector.get("code").asText());
    Status status = code.toStatus().withDescription(vector.get("message").asText());
    var calls = new AtomicInteger();
    var refusing =
        new CheckpointServiceGrpc.CheckpointServiceImplBase() {
          @Override
          public void get(GetRequest request, StreamObserver<GetResponse> answer) {
            calls.incrementAndGet();
            answer.onError(status.asException());
          }

          @Override
          public void put(PutRequest request, StreamObserver<PutResponse> answer) {
            calls.incrementAndGet();
            answer.onError(status.asException());
          }
        };
    var address = new InetSocketAddress("127.0.0.1", 0);
    var server = NettyServerBuilder.forAddress(address).addService(refusing).build().start();
    try {
      requireErrors(server.getPort(), vector);
    } finally {
      server.shutdownNow();
    }
    assertThat(calls.get() > 2).isEqualTo(vector.get("retried").asBoolean());
  }

  @Test
  void aRefusedPortLeavesNoDoubtAboutAWrite() throws IOException {
    int port;
    try (var listener = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      port = listener.getLocalPort();
    }
    requireErrors(port, vectors("refused_port"));
  }

  @Test
  void aValueOverTheServersLimitIsRefusedBeforeItIsSent() throws IOException {
    JsonNode vector = vectors("oversize_value");
    try (var server = new Server("--max-checkpoint-size", vector.get("server_flag").asText());
        var proxy = new Proxy(server.address());
        Client client = Client.connect(proxy.address())) {
      for (JsonNode size : vector.get("sizes")) {
        assertThatExceptionOfType(LimitExceededException.class)
            .isThrownBy(() -> client.put("t", Map.of("file", new byte[size.asInt()])))
            .returns(vector.get("limit").asText(), LimitExceededException::limit)
            .returns(vector.get("max").asLong(), LimitExceededException::max);
      }
      assertThat(proxy.sent.get()).isLessThan(50_000);
    }
  }
}
