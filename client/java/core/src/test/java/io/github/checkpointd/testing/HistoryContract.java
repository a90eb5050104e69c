package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.Checkpoint;
import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.ThreadInfo;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Pauses, subgraphs and releases, as every JVM runtime must see them. */
public abstract class HistoryContract<C> extends SaverTestBase<C> {
  protected HistoryContract(Graphs<C> graphs) {
    super(graphs);
  }

  @Test
  void aPlainCallOnAPausedThreadSeesTheOldStateAndPausesAgain() {
    var graph = graphs.approval().compile();
    graph.start(TICKET, config);
    assertThat(log(graph.start(TICKET, config))).containsExactly("prepare", "prepare");
    assertThat(graph.state(config).next()).isEqualTo("review");
  }

  @Test
  void aRunGivenOnlyACheckpointIdOverwritesNothing() {
    var graph = graphs.approval().compile();
    graph.start(TICKET, config);
    var paused = graph.state(config);
    C at = graphs.config(threadId, paused.id(), Map.of());
    graph.start(Map.of(), at);

    assertThat(graph.state(at).values()).isEqualTo(paused.values());
    List<Checkpoint> history = client.list(threadId).toList();
    assertThat(history).hasSize(4);
    assertThat(history.subList(0, 3).stream().map(Checkpoint::parentId))
        .isEqualTo(history.subList(1, 4).stream().map(Checkpoint::id).toList());
  }

  @Test
  void aCheckpointIdMeansNothingOnAnUnusedThread() {
    var graph = graphs.approval().compile();
    graph.start(TICKET, config);
    C elsewhere = graphs.config(Server.newThreadId(), graph.state(config).id(), Map.of());
    assertThat(failure(IllegalStateException.class, () -> graph.resume(elsewhere)))
        .hasMessageContaining("without a valid checkpoint");
    assertThat(graphs.takeRan()).containsExactly("prepare");
  }

  @Test
  void theConfigThatAnUpdateReturnsResumes() throws Exception {
    var graph = graphs.approval().compile();
    graph.start(TICKET, config);
    C updated = graph.update(graph.state(config).config(), Map.of("log", List.of("edit")));
    assertThat(log(graph.resume(updated))).containsExactly("prepare", "edit", "review", "write");
    assertThat(graph.history(config)).hasSize(5);
  }

  @Test
  void aRunPausedBeforeAnEdgeGoesOnAsOneRun() {
    var graph = graphs.chain().then("a", "b", "c").pauseBeforeEdgeOf("a").compile();
    graph.start(Map.of(), config);
    assertThat(log(graph.resume(graph.state(config).config()))).containsExactly("a", "b", "c");
    assertThat(client.list(threadId).map(Checkpoint::runId).distinct()).hasSize(2);
  }

  private Graphs<C>.Chain nested(Graphs<C>.Chain inner) {
    return graphs.chain().then("before").subgraph("inner", inner).then("after");
  }

  @Test
  void subgraphsAreNamespacesOfTheirThreadAndShareItsRun() {
    var middle = graphs.chain().then("a").subgraph("deep", graphs.chain().then("b")).then("c");
    var graph = nested(middle).compile();
    graph.start(Map.of(), config);

    assertThat(graphs.takeRan()).containsExactly("before", "a", "b", "c", "after");
    List<Checkpoint> all = client.list(threadId, list -> list.allNamespaces()).toList();
    assertThat(all.stream().map(Checkpoint::namespace).distinct())
        .containsExactly("", "inner", "inner|deep");
    assertThat(all.stream().map(Checkpoint::runId).distinct()).hasSize(1);
    assertThat(client.listThreads().map(ThreadInfo::id).filter(id -> id.startsWith(threadId)))
        .containsExactly(threadId);
    assertThat(graph.state(graphs.config(threadId + "_subgraph_inner_subgraph_deep")).node())
        .isEqualTo("b");
  }

  @Test
  void aForkTakesAPausedSubgraphAlong() {
    var graph = nested(graphs.chain().then("a", "b").pauseBefore("b")).compile();
    graph.start(Map.of(), config);
    assertThat(graphs.takeRan()).containsExactly("before", "a");

    for (C each : List.of(graphs.saver().fork(config, Server.newThreadId()), config)) {
      graph.resume(each);
      assertThat(graphs.takeRan()).containsExactly("b", "after");
      assertThat(graph.state(each).next()).isNull();
    }
  }

  @Test
  void aForkTakesItsOptionsAndGoesOnFromItsCheckpoint() {
    var graph = graphs.approval().compile();
    graph.start(TICKET, config);
    graphs.takeRan();
    String target = Server.newThreadId();

    C fork = graphs.saver().fork(config, target, it -> it.minimal().labels(Map.of("user", "u7")));

    assertThat(graph.history(fork)).hasSize(1);
    assertThat(client.getThread(target).orElseThrow().labels()).containsEntry("user", "u7");
    graph.resume(graph.state(fork).config());
    assertThat(graphs.takeRan()).containsExactly("review", "write");
  }

  @Test
  void clearOnFinishKeepsAPausedThreadAndDeletesAFinishedOne() {
    var graph = graphs.connect(client, saver -> saver.clearOnFinish(true)).approval().compile();
    graph.start(TICKET, config);
    assertThat(client.getThread(threadId)).isPresent();
    assertThat(log(graph.resume(config))).containsExactly("prepare", "review", "write");
    assertThat(client.getThread(threadId)).isEmpty();
  }

  @Test
  void clearOnFinishLeavesAThreadThatIsOnHold() {
    var graph = graphs.connect(client, saver -> saver.clearOnFinish(true)).approval().compile();
    graph.start(TICKET, config);
    client.hold(threadId, "case 77");
    assertThat(log(graph.resume(config))).containsExactly("prepare", "review", "write");
    assertThat(client.getThread(threadId)).isPresent();
  }

  @Test
  void aPageIsStaleOnceItsSubgraphHasMovedToTheNextPause() {
    var graph =
        nested(graphs.chain().then("a", "b", "c").pauseBefore("b").pauseBefore("c")).compile();
    graph.start(Map.of(), config);
    long revision = client.getThread(threadId).orElseThrow().revision();
    C shown = graphs.saver().expect(graph.state(config).config(), revision);
    graph.resume(shown);
    failure(ConflictException.class, () -> graph.resume(shown));
    assertThat(graphs.takeRan()).containsExactly("before", "a", "b");
  }

  @Test
  void aThreadIdThatOnlyLooksLikeASubgraphsIsAThread() {
    var graph = graphs.approval().compile();
    graph.start(TICKET, config);
    C lookalike = graphs.config(threadId + "_subgraph_notes");
    graph.start(TICKET, lookalike);
    client.delete(threadId);
    assertThat(log(graph.resume(lookalike))).containsExactly("prepare", "review", "write");
  }

  @Test
  void eachRunAfterAReleaseStartsEmptyAndSoDoesItsSubgraph() {
    var inner = graphs.chain().then("a");
    var graph = nested(inner).releasing().compile();
    List<Object> first = log(graph.start(Map.of(), config));
    assertThat(log(graph.start(Map.of(), config))).isEqualTo(first);
    assertThat(log(graph.start(Map.of(), config))).isEqualTo(first);

    assertThat(graph.history(config)).isEmpty();
    for (int generation : List.of(1, 2, 3)) {
      var kept = client.get(threadId, get -> get.generation(generation)).orElseThrow();
      assertThat(log(kept.values())).isEqualTo(first);
    }
  }

  @Test
  void labelsComeFromTheConfig() {
    Map<String, String> labels = Map.of("user", threadId);
    graphs
        .approval()
        .compile()
        .start(TICKET, graphs.config(threadId, null, Map.of(GraphSaver.LABELS, labels)));
    assertThat(client.listThreads(threads -> threads.labels(labels)).map(ThreadInfo::next))
        .containsExactly(List.of("review"));
  }

  @Test
  void aSaversRetentionHoldsForTheThreadsThatItSavesTo() {
    graphs.connect(client, saver -> saver.ttl(Duration.ofDays(2)).keepLast(2));
    var graph = graphs.chain().then("a", "b", "c").compile();
    for (int run = 0; run < 20; run++) {
      graph.start(Map.of(), config);
    }
    ThreadInfo thread = client.getThread(threadId).orElseThrow();
    assertThat(thread.expiresAt()).contains(thread.updatedAt().plus(Duration.ofDays(2)));
    // The server prunes in batches.
    assertThat(thread.checkpointCount()).isLessThan(40);
    assertThat(log(graph.state(config).values())).hasSize(60);
  }

  @Test
  void theCheckpointsOfAHistoryShareNothingThatCanBeChanged() {
    var graph = graphs.chain().then("a").compile();
    graph.start(Map.of("log", List.of(Map.of("n", 1))), config);
    var history = graph.history(config);
    ((Map<?, ?>) log(history.get(0).values()).get(0)).clear();
    assertThat(log(history.get(1).values())).containsExactly(Map.of("n", 1));
  }

  @Test
  void aChatOf200TurnsTakesAtMost4Megabytes() throws Exception {
    var random = new Random(1);
    try (var proxy = new Proxy(Server.shared().address());
        var counted = Client.connect(proxy.address())) {
      var graph = graphs.connect(counted).chain().then("answer").compile();
      for (int turn = 0; turn < 200; turn++) {
        // 1,600 characters that do not compress, in both the question and the tool call.
        byte[] noise = new byte[1200];
        random.nextBytes(noise);
        graph.start(
            Map.of("messages", graphs.lookup(Base64.getUrlEncoder().encodeToString(noise))),
            config);
      }
      long stored = client.getThread(threadId).orElseThrow().sizeBytes();
      System.out.printf(
          "200 turns: %d bytes stored, %d sent, %d received%n",
          stored, proxy.sent.get(), proxy.received.get());
      assertThat(stored).isLessThan(4_000_000);
      assertThat(proxy.sent.get() + proxy.received.get()).isLessThan(4_000_000);
      assertThat((List<?>) client.get(threadId).orElseThrow().values().get("messages"))
          .hasSize(600);
    }
  }
}
