package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.protobuf.Any;
import com.google.rpc.ErrorInfo;
import io.github.checkpointd.testing.Proxy;
import io.github.checkpointd.testing.Server;
import io.github.checkpointd.v1.CheckpointServiceGrpc;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.PutResponse;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.StreamObserver;
import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.TraceFlags;
import io.opentelemetry.api.trace.TraceState;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class FaultTest {
  private final String id = Server.newThreadId();

  @Test
  void aConditionalPutWhoseReplyIsLostDoesNotConflictWithItself() throws Exception {
    try (var proxy = new Proxy(Server.shared().address());
        Client client = Client.connect(proxy.address());
        Client direct = Client.connect(Server.shared().address())) {
      client.get(id);
      proxy.deaf = true;
      var put =
          CompletableFuture.supplyAsync(
              () -> client.put(id, Map.of("a", 1), when -> when.expectedRevision(0)));
      while (direct.get(id).isEmpty()) {
        Thread.sleep(10);
      }
      proxy.cut();
      proxy.deaf = false;
      assertThat(List.of(put.get())).isEqualTo(direct.list(id).toList());
    }
  }

  @Test
  void aWriteWithNoAnswerSaysThatItsOutcomeIsUnknown() throws Exception {
    try (var proxy = new Proxy(Server.shared().address());
        Client client =
            Client.builder().address(proxy.address()).timeout(Duration.ofSeconds(1)).build()) {
      proxy.deaf = true;
      assertThatExceptionOfType(OutcomeUnknownException.class)
          .isThrownBy(() -> client.put(id, Map.of()));
      assertThatThrownBy(() -> client.get(id)).isExactlyInstanceOf(UnavailableException.class);
    }
  }

  @Test
  void anInterruptEndsACallAndStaysSet() {
    try (Client client =
        Client.builder()
            .address(Server.shared().address())
            .timeout(Duration.ofMinutes(10))
            .build()) {
      Thread.currentThread().interrupt();
      assertThatExceptionOfType(UnavailableException.class).isThrownBy(() -> client.get(id));
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  @Test
  void anOverloadedCallIsSentAgainUnchangedWithItsTrace() throws Exception {
    List<PutRequest> requests = new CopyOnWriteArrayList<>();
    List<String> traces = new CopyOnWriteArrayList<>();
    var reason = ErrorInfo.newBuilder().setDomain("checkpointd").setReason("OVERLOADED").build();
    var refusal =
        com.google.rpc.Status.newBuilder().setCode(8).addDetails(Any.pack(reason)).build();
    var busy =
        new CheckpointServiceGrpc.CheckpointServiceImplBase() {
          @Override
          public void put(PutRequest request, StreamObserver<PutResponse> answer) {
            requests.add(request);
            if (requests.size() < 3) {
              answer.onError(StatusProto.toStatusRuntimeException(refusal));
            } else {
              answer.onNext(PutResponse.newBuilder().setRevision(5).build());
              answer.onCompleted();
            }
          }
        };
    var listener =
        new ServerInterceptor() {
          @Override
          public <Q, A> ServerCall.Listener<Q> interceptCall(
              ServerCall<Q, A> call, Metadata headers, ServerCallHandler<Q, A> next) {
            traces.add(
                headers.get(Metadata.Key.of("traceparent", Metadata.ASCII_STRING_MARSHALLER)));
            return next.startCall(call, headers);
          }
        };
    var server =
        NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
            .addService(busy)
            .intercept(listener)
            .build()
            .start();
    var span =
        SpanContext.create(
            "a".repeat(32), "b".repeat(16), TraceFlags.getSampled(), TraceState.getDefault());
    var scope = Span.wrap(span).makeCurrent();
    try (scope;
        Client client = Client.connect("127.0.0.1:" + server.getPort())) {
      assertThat(client.put(id, Map.of()).revision()).isEqualTo(5);
    } finally {
      server.shutdownNow();
    }
    assertThat(requests).hasSize(3).containsOnly(requests.get(0));
    assertThat(traces).containsOnly("00-" + "a".repeat(32) + "-" + "b".repeat(16) + "-01");
  }
}
