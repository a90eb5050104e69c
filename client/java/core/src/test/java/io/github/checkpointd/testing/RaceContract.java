package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.Checkpoint;
import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.LeaseHeldException;
import io.github.checkpointd.LeaseLostException;
import io.github.checkpointd.OnConflict;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Runs that overlap. They share one saver, which is the hard case for telling them apart. */
public abstract class RaceContract<C> extends SaverTestBase<C> {

  private final BlockingQueue<CompletableFuture<String>> arrivals = new LinkedBlockingQueue<>();

  /** Waits until the test gives it a value for {@code data}. */
  private final Graphs.Node<C> gate =
      (state, config) -> {
        var opened = new CompletableFuture<String>();
        arrivals.add(opened);
        return Map.of("data", opened.get(1, TimeUnit.MINUTES));
      };

  private record Waiting(Future<?> run, CompletableFuture<String> gate) {
    void finish(String data) throws Exception {
      gate.complete(data);
      run.get();
    }
  }

  protected RaceContract(Graphs<C> graphs) {
    super(graphs);
  }

  private Waiting untilGate(Callable<?> run) throws InterruptedException {
    return new Waiting(pool.submit(run), arrivals.take());
  }

  private Graphs<C>.Chain chain(boolean async) {
    return async ? graphs.chain().on(pool) : graphs.chain();
  }

  @ParameterizedTest
  @CsvSource({"false,0", "false,1", "true,0", "true,1"})
  void ofTwoResumesTheSecondToSaveLeavesNoTrace(boolean async, int winner) throws Exception {
    var graph =
        chain(async)
            .then("prepare")
            .then("review", gate)
            .then("write")
            .pauseBefore("review")
            .compile();
    graph.start(Map.of(), config);
    var runs =
        List.of(untilGate(() -> graph.resume(config)), untilGate(() -> graph.resume(config)));

    runs.get(winner).finish("winner");
    assertThat(failure(ConflictException.class, () -> runs.get(1 - winner).finish("loser")))
        .hasMessageContaining("stored nothing");
    assertThat(graph.history(config).stream().map(snapshot -> snapshot.values().get("data")))
        .containsExactly("winner", "winner", null, null);
  }

  @ParameterizedTest
  @CsvSource({"false,false", "false,true", "true,false"})
  void aDoubleClickTakesTheThreadOver(boolean async, boolean sameConfigObject) throws Exception {
    var graph = chain(async).then("a").then("b", gate).then("c").compile();
    var first = untilGate(() -> graph.start(Map.of(), config));
    var second =
        untilGate(() -> graph.start(Map.of(), sameConfigObject ? config : graphs.config(threadId)));

    assertThat(failure(ConflictException.class, () -> first.finish("first")))
        .matches(ConflictException::savedEarlier);
    second.finish("second");
    assertThat(graph.state(config).values()).containsEntry("data", "second");
    assertThat(log(graph.state(config).values())).containsExactly("a", "a", "b", "c");
  }

  @Test
  void ofTwoResumesInsideASubgraphOneIsRefused() throws Exception {
    var inner = graphs.chain().then("a").then("b", gate).pauseBefore("b");
    var graph = graphs.chain().subgraph("inner", inner).then("after").compile();
    graph.start(Map.of(), config);
    var first = untilGate(() -> graph.resume(graphs.config(threadId)));
    var second = untilGate(() -> graph.resume(graphs.config(threadId)));

    second.finish("second");
    failure(ConflictException.class, () -> first.finish("first"));
    assertThat(client.list(threadId, list -> list.allNamespaces()).map(c -> c.values().get("data")))
        .contains("second")
        .doesNotContain("first");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void turnsAndReadsNeverConflict(boolean async) {
    ExecutorService one = Executors.newSingleThreadExecutor();
    var reader = graphs.chain().then("a").compile();
    Graphs.Node<C> peek = (state, own) -> Map.of("step", reader.state(config).id());
    var inner = (async ? graphs.chain().on(one) : graphs.chain()).then("x");
    var chain = async ? graphs.chain().on(one) : graphs.chain();
    var graph =
        chain.then("a", peek).subgraph("inner", inner).then("b", "c").pauseBefore("b").compile();
    for (int turn = 0; turn < 3; turn++) {
      graph.start(Map.of(), config);
      System.gc();
      graph.resume(config);
    }
    one.shutdown();
    assertThat(graphs.takeRan()).hasSize(12);
    assertThat(client.list(threadId).map(Checkpoint::runId).distinct()).hasSize(6);
  }

  @Test
  void aRunIsStillKnownAfterGarbageIsCollected() throws Exception {
    var graph = chain(true).then("a").then("b", gate).compile();
    var run = untilGate(() -> graph.start(Map.of(), graphs.config(threadId)));
    System.gc();
    client.put(threadId, Map.of());
    failure(ConflictException.class, () -> run.finish("late"));
  }

  @Test
  void aThreadDeletedUnderARunStaysDeleted() throws Exception {
    var graph = graphs.chain().then("a", gate).compile();
    var run = untilGate(() -> graph.start(Map.of(), config));
    client.delete(threadId);
    failure(ConflictException.class, () -> run.finish("late"));
    assertThat(client.get(threadId)).isEmpty();
  }

  @Test
  void withBranchBothRunsAreKept() throws Exception {
    graphs.connect(client, saver -> saver.onConflict(OnConflict.BRANCH));
    var graph = graphs.chain().then("a").then("b", gate).pauseBefore("b").compile();
    graph.start(Map.of(), config);
    String paused = graph.state(config).id();
    var first = untilGate(() -> graph.resume(config));
    untilGate(() -> graph.resume(config)).finish("second");
    first.finish("first");
    assertThat(
            client
                .list(threadId)
                .filter(c -> c.parentId().equals(paused))
                .map(c -> c.values().get("data")))
        .containsExactly("first", "second");
  }

  @Test
  void aLeaseRefusesOthersBeforeAnyNodeRuns() {
    var inner = graphs.chain().then("x");
    var graph = graphs.chain().subgraph("inner", inner).then("b").pauseBefore("b").compile();
    graph.start(Map.of(), config);
    graphs.takeRan();
    C spent;
    try (var lease = graphs.saver().lease(config, hold -> hold.holder("alice"))) {
      assertThat(failure(LeaseHeldException.class, () -> graph.resume(config)).holder())
          .isEqualTo("alice");
      failure(LeaseHeldException.class, () -> graph.start(Map.of(), config));
      assertThat(graph.state(config).next()).isEqualTo("b");
      assertThat(graphs.takeRan()).isEmpty();
      graph.resume(lease.config());
      graph.start(Map.of(), lease.config());
      assertThat(graphs.takeRan()).containsExactly("b", "x");
      spent = lease.config();
    }
    failure(LeaseLostException.class, () -> graph.start(Map.of(), spent));
    assertThat(graphs.takeRan()).isEmpty();
  }

  @Test
  void aChildOnAnotherJavaThreadWithItsParentsThreadIdIsNamedAsTheCause() {
    var child = graphs.chain().then("child").compile();
    Graphs.Node<C> delegate =
        (state, own) -> {
          pool.submit(() -> child.start(Map.of(), graphs.config(threadId))).get();
          return Map.of();
        };
    var parent = graphs.chain().then("delegate", delegate).compile();
    assertThat(failure(ConflictException.class, () -> parent.start(Map.of(), config)))
        .hasMessageContainingAll(threadId, "another Java thread", "its own thread id");
  }

  @Test
  void aSubgraphWithASecondSaverOnTheSameServerIsNamedAsTheCause() {
    var inner = graphs.chain().then("a");
    var graph = graphs.connect(client).chain().subgraph("inner", inner).compile();
    assertThat(failure(ConflictException.class, () -> graph.start(Map.of(), config)))
        .hasMessageContainingAll(threadId, "another saver");
  }

  @Test
  void anUpdateThatARunningStreamWouldWriteOverStopsThatStream() {
    var graph = graphs.chain().then("a", "b").compile();
    Consumer<String> reader =
        node -> {
          if (node.equals("a")) {
            Graphs.unchecked(() -> graph.update(config, Map.of("data", "edited")));
          }
        };
    failure(ConflictException.class, graph.stream(Map.of(), config, pool, reader).end()::join);
    assertThat(graph.resume(config)).containsEntry("data", "edited");
  }

  @Test
  void runsWithoutAThreadIdAreWarnedOnceAndTheirConflictSaysWhy() throws Exception {
    var graph = graphs.chain().then("a", gate).compile();
    try (var logs = new Logs()) {
      var first = untilGate(() -> graph.start(Map.of(), graphs.config(null)));
      untilGate(() -> graph.start(Map.of(), graphs.config(null))).finish("second");
      assertThat(failure(ConflictException.class, () -> first.finish("first")))
          .hasMessageContainingAll("$default", "without a thread id");
      assertThat(logs.lines).singleElement().asString().contains("no thread id", "tool");
    } finally {
      client.delete("$default");
    }
  }

  @Test
  void aSaveThatFailsInASubgraphEndsTheWholeRun() throws Exception {
    var inner = graphs.chain().then("a", (state, own) -> Map.of("not Unicode: \ud800", 1));
    var graph = graphs.chain().subgraph("inner", inner).then("after").compile();
    failure(CheckpointdException.class, () -> graph.start(Map.of(), config));
    assertThat(client.list(threadId, list -> list.allNamespaces()).map(Checkpoint::nodes))
        .containsExactly(List.of("__start__"), List.of("__start__"));
  }

  @Test
  void aThreadThatIsBeingWrittenIsErasedByItsLabel() throws Exception {
    Map<String, String> labels = Map.of("user", threadId);
    String[] nodes = IntStream.range(0, 20).mapToObj(i -> "node" + i).toArray(String[]::new);
    var graph = graphs.chain().then("first", gate).then(nodes).then("last", gate).compile();
    C labelled = graphs.config(threadId, null, Map.of(GraphSaver.LABELS, labels));
    var run = untilGate(() -> graph.start(Map.of(), labelled));
    run.gate().complete("go");

    assertThat(client.deleteThreads(threads -> threads.labels(labels))).isEqualTo(1);
    pool.submit(() -> arrivals.take().complete("go"));
    failure(ConflictException.class, run.run()::get);
    assertThat(client.getThread(threadId)).isEmpty();
  }
}
