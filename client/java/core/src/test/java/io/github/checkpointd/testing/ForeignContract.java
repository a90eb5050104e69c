package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import io.github.checkpointd.internal.encoding.Packing;
import io.github.checkpointd.internal.session.Session;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.internal.transport.Endpoint;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.PutRequest;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.msgpack.core.MessagePack;

/** Values of another language. tests/handoff has the checkpoints that LangGraph really writes. */
public abstract class ForeignContract<C> extends SaverTestBase<C> {
  private final Connection raw =
      new Connection(
          new Endpoint(Server.shared().address(), null, null, null), null, Duration.ofMinutes(1));

  protected ForeignContract(Graphs<C> graphs) {
    super(graphs);
  }

  @AfterEach
  void closeTransport() {
    raw.close();
  }

  public static Object extension(int code, Object tree) throws IOException {
    byte[] body = Packing.pack(tree).toByteArray();
    try (var out = MessagePack.newDefaultBufferPacker()) {
      out.packExtensionTypeHeader((byte) code, body.length).writePayload(body);
      return Packing.unpack(ByteString.copyFrom(out.toByteArray()));
    }
  }

  private void paused(String key, Object tree) {
    var checkpoint = Checkpoint.newBuilder().setRuntime("langgraph-py").addNext("edit");
    checkpoint.putValues(key, Session.whole(tree));
    raw.write(
        stub ->
            stub.put(
                PutRequest.newBuilder().setThreadId(threadId).setCheckpoint(checkpoint).build()));
  }

  private Object stored(String key) {
    var answer = raw.read(stub -> stub.get(GetRequest.newBuilder().setThreadId(threadId).build()));
    return Packing.unpack(answer.getCheckpoint().getValuesOrThrow(key).getData());
  }

  private static Map<String, Object> data(int count) throws IOException {
    Object pickle = extension(8, List.of("py", "pickle", ByteString.copyFromUtf8("secret")));
    Object color = extension(7, List.of("py", "shop.Color", "red"));
    Object order =
        extension(7, List.of("py", "shop.Order", Map.of("count", count, "color", color)));
    return Map.of("order", order, "others", List.of(pickle, "plain", extension(77, 1)));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void whatJavaCannotReadGoesBackToItsOwnerUnchanged(boolean stockSerializer) throws Exception {
    paused("data", data(1));
    Graphs.Node<C> edit =
        (state, config) -> {
          var data = (Map<?, ?>) state.get("data");
          assertThat(data.get("order")).isEqualTo(Map.of("count", 1, "color", "red"));
          var order = Map.of("count", 2, "color", "red");
          return Map.of("data", Map.of("order", order, "others", data.get("others")));
        };
    graphs
        .chain()
        .then("edit", edit)
        .then("more")
        .withStockSerializer(stockSerializer)
        .compile()
        .resume(config);
    assertThat(stored("data")).isEqualTo(data(2));
  }

  @Test
  void messagesKeepTheirIdsAndExtras() throws Exception {
    requireThatMessagesKeepTheirIdsAndExtras(false);
    if (graphs.stockSerializerTakesMessages()) {
      requireThatMessagesKeepTheirIdsAndExtras(true);
    }
  }

  private void requireThatMessagesKeepTheirIdsAndExtras(boolean stockSerializer) throws Exception {
    var extras = Map.of("response_metadata", Map.of("model", "m"));
    List<Object> messages =
        List.of(
            extension(6, Map.of("role", "user", "content", "yes", "id", "1")),
            extension(
                6,
                Map.of(
                    "role",
                    "assistant",
                    "content",
                    List.of(Map.of("type", "text", "text", "Sure?")),
                    "id",
                    "2",
                    "extras",
                    extras)),
            extension(6, Map.of("role", "user", "content", "yes", "id", "3")));
    paused("messages", messages);
    var result =
        graphs
            .chain()
            .then("edit", (state, config) -> Map.of("messages", graphs.lookup("t")))
            .then("more")
            .withStockSerializer(stockSerializer)
            .compile()
            .resume(config);

    assertThat(graphs.describe(((List<?>) result.get("messages")).get(1)))
        .containsEntry("content", "Sure?");
    assertThat(((List<?>) stored("messages")).subList(0, 3)).isEqualTo(messages);
  }
}
