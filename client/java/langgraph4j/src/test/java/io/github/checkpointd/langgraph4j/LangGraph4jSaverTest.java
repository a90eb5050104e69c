package io.github.checkpointd.langgraph4j;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.testing.Graphs;
import io.github.checkpointd.testing.SaverContract;
import io.github.checkpointd.testing.Server;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.bsc.langgraph4j.RunnableConfig;
import org.junit.jupiter.api.Test;

class LangGraph4jSaverTest extends SaverContract<RunnableConfig> {
  @Override
  protected Graphs<RunnableConfig> graphs() {
    return new LangGraph4jGraphs();
  }

  /** Spring AI Alibaba fails on a subgraph that releases, with any saver. */
  @Test
  void aSubgraphsReleaseEmptiesItAndLeavesItsParentAlone() {
    try (Client client = Client.connect(Server.shared().address())) {
      var graphs = graphs().connect(client);
      var graph = graphs.chain().subgraph("inner", graphs.chain().then("a").releasing()).compile();
      String threadId = Server.newThreadId();
      graph.start(Map.of(), graphs.config(threadId));
      assertThat(graph.state(graphs.config(threadId)).values()).containsEntry("log", List.of("a"));
      assertThat(graph.history(graphs.config(threadId + "_subgraph_inner"))).isEmpty();
      assertThat(client.list(threadId, list -> list.namespace("inner"))).hasSize(3);
    }
  }

  @Test
  void aStreamThatIsReadLateAndElsewhereStillConflicts() throws Exception {
    try (Client client = Client.connect(Server.shared().address())) {
      var graphs = new LangGraph4jGraphs();
      graphs.connect(client);
      var graph = graphs.build(graphs.chain().then("a"));
      var config = graphs.config(Server.newThreadId());
      var late = graph.stream(Map.of(), config);
      var prompt = graph.stream(Map.of(), config);

      assertThat(CompletableFuture.supplyAsync(() -> prompt.stream().toList()).join()).hasSize(3);
      assertThatThrownBy(CompletableFuture.supplyAsync(() -> late.stream().toList())::join)
          .hasRootCauseInstanceOf(ConflictException.class);
      assertThat(graphs.takeRan()).containsExactly("a");
    }
  }
}
