package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.cloud.ai.graph.RunnableConfig;
import io.github.checkpointd.Client;
import io.github.checkpointd.testing.Graphs;
import io.github.checkpointd.testing.SaverContract;
import io.github.checkpointd.testing.Server;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.messages.AssistantMessage;

class AlibabaSaverTest extends SaverContract<RunnableConfig> {
  /** As model providers have them: no public constructor, and a field of its own. */
  static final class ReasoningMessage extends AssistantMessage {
    final String reasoning;

    private ReasoningMessage(String text, String reasoning, Map<String, Object> metadata) {
      super(text, metadata, List.of(), List.of());
      this.reasoning = reasoning;
    }
  }

  @Override
  protected Graphs<RunnableConfig> graphs() {
    return new AlibabaGraphs();
  }

  @Test
  void aProvidersMessageKeepsItsClassAndTheBytesInItsMetadata() {
    var message = new ReasoningMessage("4", "2 + 2", Map.of("signature", new byte[] {1, 2}));
    String threadId = Server.newThreadId();
    try (Client client = Client.connect(Server.shared().address())) {
      var graphs = graphs().connect(client);
      graphs
          .chain()
          .then("a", "b")
          .compile()
          .start(Map.of("messages", List.of(message)), graphs.config(threadId));
    }
    try (var saver = new RemoteSaver(Server.shared().address())) {
      var config = RunnableConfig.builder().threadId(threadId).build();
      Object read = ((List<?>) saver.get(config).orElseThrow().getState().get("messages")).get(0);
      assertThat(read).usingRecursiveComparison().withStrictTypeChecking().isEqualTo(message);
      assertThat(saver.clear(config)).isTrue();
      assertThat(saver.get(config)).isEmpty();
    }
  }

  @Test
  void messagesPassThroughTheStockSerializerToo() {
    try (Client client = Client.connect(Server.shared().address())) {
      var graphs = graphs().connect(client);
      var graph = graphs.approval().withStockSerializer(true).compile();
      var config = graphs.config(Server.newThreadId());
      graph.start(Map.of("ticket", "t"), config);
      graph.resume(config);
      assertThat(
              ((List<?>) graph.state(config).values().get("messages"))
                  .stream().map(graphs::describe))
          .isEqualTo(graphs.lookup("t").stream().map(graphs::describe).toList());
    }
  }
}
