package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Each program runs on the runtime's own saver and on ours, and must see the same on both. */
public abstract class StockContract<C> extends SaverTestBase<C> {
  private final List<Object> seen = new CopyOnWriteArrayList<>();

  private interface Program {
    void run() throws Exception;
  }

  protected StockContract(Graphs<C> graphs) {
    super(graphs);
  }

  private void compare(Program program) throws Exception {
    graphs.checkpointer = graphs.stockSaver();
    program.run();
    List<Object> stock = List.of(List.copyOf(seen), graphs.takeRan());
    assertThat(seen).isNotEmpty();
    seen.clear();
    graphs.checkpointer = graphs.saver();
    program.run();
    assertThat(List.of(seen, graphs.takeRan())).isEqualTo(stock);
  }

  private void see(Map<String, Object> state) {
    Map<String, Object> own = new HashMap<>(state);
    own.keySet().retainAll(Set.of("log", "data"));
    seen.add(own);
  }

  private void seeState(Graphs.Graph<C> graph) {
    var shown = graph.state(config);
    see(shown.values());
    seen.add(shown.node() + " -> " + shown.next());
  }

  /** Two turns, each with a pause, and an edit in the second pause. */
  private void converse(Graphs<C>.Chain chain) throws Exception {
    var graph = chain.then("last").pauseBefore("last").compile();
    for (int turn = 0; turn < 2; turn++) {
      see(graph.start(Map.of("data", turn), config));
      seeState(graph);
      see(graph.resume(turn == 0 ? config : graph.update(config, Map.of("data", "edited"))));
      seeState(graph);
    }
  }

  @ParameterizedTest
  @CsvSource({"false,false", "false,true", "true,false", "true,true"})
  void turnsPausesAndEdits(boolean async, boolean stockSerializer) throws Exception {
    compare(
        () ->
            converse(
                (async ? graphs.chain().on(pool) : graphs.chain())
                    .withStockSerializer(stockSerializer)
                    .then("a", "b")));
  }

  @Test
  void parallelNodes() throws Exception {
    compare(() -> converse(graphs.chain().then("a").parallel("left", "right").then("b")));
  }

  @ParameterizedTest
  @ValueSource(strings = {"the same", "its own", "none"})
  void aSubgraphWithThisSaver(String which) throws Exception {
    compare(
        () -> {
          var inner = graphs.chain().then("x").subgraph("deep", graphs.chain().then("y"));
          if (!which.equals("the same")) {
            inner =
                graphs.chain().then("x").savedBy(which.equals("none") ? null : graphs.stockSaver());
          }
          converse(graphs.chain().then("a").subgraph("inner", inner));
        });
  }

  @Test
  void aPauseInsideASubgraph() throws Exception {
    compare(
        () -> {
          var inner = graphs.chain().then("x", "y").pauseBefore("y");
          var graph = graphs.chain().then("a").subgraph("inner", inner).then("b").compile();
          see(graph.start(Map.of(), config));
          seeState(graph);
          see(graph.resume(config));
          seeState(graph);
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"its own id", "the same id", "the node's config"})
  void aNodeThatRunsAGraphWith(String which) throws Exception {
    compare(
        () -> {
          var child = graphs.chain().then("child").compile();
          Graphs.Node<C> delegate =
              (state, own) -> {
                C given =
                    graphs.config(which.equals("its own id") ? threadId + "-child" : threadId);
                try {
                  see(child.start(Map.of(), which.equals("the node's config") ? own : given));
                } catch (RuntimeException refusal) {
                  // Spring AI Alibaba takes the config of a resumed run for a resume of the child.
                  seen.add(refusal.getMessage());
                }
                return Map.of();
              };
          converse(graphs.chain().then("a").then("delegate", delegate).then("b"));
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aNodeThatReadsAndUpdatesItsOwnThread(boolean firstAfterAPause) throws Exception {
    compare(
        () -> {
          var other = graphs.chain().then("a").compile();
          Graphs.Node<C> note =
              (state, own) -> {
                other.update(config, Map.of("data", "working"));
                seeState(other);
                return Map.of();
              };
          var chain = graphs.chain().then("a").then("note", note).then("b");
          var graph = (firstAfterAPause ? chain.pauseBefore("note") : chain).compile();
          see(graph.start(Map.of(), config));
          see(graph.resume(config));
          seeState(graph);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aPauseThatIsAnsweredFromInsideItsStream(boolean editsFirst) throws Exception {
    compare(
        () -> {
          var graph = graphs.chain().then("a", "b", "c").pauseBefore("b").compile();
          Consumer<String> reader =
              node -> {
                seen.add(node);
                if (node.equals("a")) {
                  if (editsFirst) {
                    Graphs.unchecked(() -> graph.update(config, Map.of("data", "edited")));
                  }
                  see(graph.resume(config));
                }
              };
          graph.stream(Map.of(), config, pool, reader).end().join();
          seeState(graph);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aStreamThatIsLeftHalfWay(boolean resumes) throws Exception {
    compare(
        () -> {
          var graph = graphs.chain().on(pool).then("a", "b").compile();
          var left = new CompletableFuture<Void>();
          Consumer<String> reader =
              node -> {
                if (node.equals("a")) {
                  left.complete(null);
                  Graphs.unchecked(new CompletableFuture<>()::get);
                }
              };
          graph.stream(Map.of(), graphs.config(threadId), pool, reader);
          left.get();
          see(resumes ? graph.resume(config) : graph.start(Map.of(), config));
          seeState(graph);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aNodeThatFailsOnce(boolean resumes) throws Exception {
    compare(
        () -> {
          var attempts = new AtomicInteger();
          var graph =
              graphs
                  .chain()
                  .then("a")
                  .then("b", (state, own) -> Map.of("data", 1 / attempts.getAndIncrement()))
                  .compile();
          failure(ArithmeticException.class, () -> graph.start(Map.of(), config));
          seeState(graph);
          see(resumes ? graph.resume(config) : graph.start(Map.of(), config));
          seeState(graph);
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aDecoratorAroundTheSaver(boolean onAPool) throws Exception {
    compare(
        () -> {
          graphs.wrap(onAPool ? pool : Runnable::run);
          converse(graphs.chain().then("a").subgraph("inner", graphs.chain().then("x")));
        });
  }

  @Test
  void aDirectPutBeforeAndBetweenRuns() throws Exception {
    compare(
        () -> {
          var graph = graphs.chain().then("a", "b").compile();
          for (String data : List.of("seed", "repair")) {
            graphs.put(config, Map.of("data", data), "a", "b");
            seeState(graph);
            see(graph.resume(config));
          }
          seen.add(graph.history(config).stream().map(Graphs.Snapshot::node).toList());
        });
  }

  @Test
  void aReplayFromTheHistory() throws Exception {
    compare(
        () -> {
          var graph = graphs.chain().then("a", "b", "c").compile();
          graph.start(Map.of(), config);
          see(graph.resume(graph.history(config).get(2).config()));
          seeState(graph);
          see(graph.start(Map.of(), config));
        });
  }

  @Test
  void aGraphThatReleasesItsThread() throws Exception {
    compare(
        () -> {
          var graph = graphs.chain().then("a", "b").pauseBefore("b").releasing().compile();
          for (int turn = 0; turn < 2; turn++) {
            see(graph.start(Map.of(), config));
            see(graph.resume(config));
            seen.add(graph.history(config).size());
          }
        });
  }
}
