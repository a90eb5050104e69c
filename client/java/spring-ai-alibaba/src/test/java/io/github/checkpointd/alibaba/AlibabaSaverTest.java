package io.github.checkpointd.alibaba;

import static com.alibaba.cloud.ai.graph.action.AsyncNodeAction.node_async;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import com.alibaba.cloud.ai.graph.CompileConfig;
import com.alibaba.cloud.ai.graph.KeyStrategyFactory;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.StateGraph;
import com.alibaba.cloud.ai.graph.checkpoint.config.SaverConfig;
import com.alibaba.cloud.ai.graph.state.strategy.ReplaceStrategy;
import io.github.checkpointd.Client;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.LeaseHeldException;
import io.github.checkpointd.testing.Graphs;
import io.github.checkpointd.testing.SaverContract;
import io.github.checkpointd.testing.Server;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.metadata.ChatResponseMetadata;
import org.springframework.ai.chat.metadata.DefaultUsage;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import reactor.core.publisher.Flux;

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

  /**
   * Runs two parallel nodes that give these values, and returns the state that the run ends with.
   */
  @SuppressWarnings("deprecation")
  private static Map<String, Object> runSideBySide(
      RemoteSaver saver, RunnableConfig config, Supplier<Object> value) throws Exception {
    KeyStrategyFactory keys =
        () -> Map.of("left", new ReplaceStrategy(), "right", new ReplaceStrategy());
    var graph = new StateGraph(keys, saver.serializer());
    graph.addNode("join", node_async(state -> Map.of())).addEdge("join", StateGraph.END);
    for (String side : List.of("left", "right")) {
      graph.addNode(side, node_async(state -> Map.of(side, value.get())));
      graph.addEdge(StateGraph.START, side).addEdge(side, "join");
    }
    var savers = SaverConfig.builder().register(saver).build();
    return graph
        .compile(CompileConfig.builder().saverConfig(savers).build())
        .invoke(Map.of(), config)
        .orElseThrow()
        .data();
  }

  private static ChatResponse response(String text) {
    var metadata = ChatResponseMetadata.builder().model("m").usage(new DefaultUsage(3, 4)).build();
    return new ChatResponse(List.of(new Generation(new AssistantMessage(text))), metadata);
  }

  @Test
  void parallelNodesCanStreamWithOurSerializer() throws Exception {
    var config = RunnableConfig.builder().threadId(Server.newThreadId()).build();
    try (var saver = new RemoteSaver(Server.shared().address())) {
      var result = runSideBySide(saver, config, () -> Flux.just(response("Hel"), response("lo")));
      assertThat(result).containsKeys("left", "right");
      assertThat(saver.get(config).orElseThrow().getState()).containsKeys("left", "right");
    }
  }

  @Test
  @SuppressWarnings("deprecation")
  void aLeaseFromFluxUsingLastsAsLongAsTheStream() throws Exception {
    var config = RunnableConfig.builder().threadId(Server.newThreadId()).build();
    try (var saver = new RemoteSaver(Server.shared().address())) {
      var savers = SaverConfig.builder().register(saver).build();
      var graph =
          new StateGraph(() -> Map.of("data", new ReplaceStrategy()), saver.serializer())
              .addNode("a", node_async(state -> Map.of("data", "done")))
              .addEdge(StateGraph.START, "a")
              .addEdge("a", StateGraph.END)
              .compile(CompileConfig.builder().saverConfig(savers).build());
      var outputs =
          Flux.using(
              () -> saver.lease(config),
              lease -> graph.stream(Map.of(), lease.config()),
              GraphSaver.Leased::close);

      outputs
          .doOnNext(
              output ->
                  assertThatExceptionOfType(LeaseHeldException.class)
                      .isThrownBy(() -> saver.lease(config)))
          .blockLast();

      assertThat(saver.get(config).orElseThrow().getState()).containsEntry("data", "done");
      saver.lease(config).close();
    }
  }

  @Test
  void aChatResponseInTheStateComesBackWhole() throws Exception {
    var config = RunnableConfig.builder().threadId(Server.newThreadId()).build();
    try (var saver = new RemoteSaver(Server.shared().address());
        var reader = new RemoteSaver(Server.shared().address())) {
      runSideBySide(saver, config, () -> response("Hello"));
      var read = (ChatResponse) reader.get(config).orElseThrow().getState().get("left");
      assertThat(read.getResult().getOutput().getText()).isEqualTo("Hello");
      assertThat(read.getMetadata().getUsage().getTotalTokens()).isEqualTo(7);
      assertThat(read.getMetadata().getPromptMetadata()).isEmpty();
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
