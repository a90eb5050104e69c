package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.OutcomeUnknownException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A user stops an answer and at once sends another message. */
public abstract class StopContract<C> extends SaverTestBase<C> {
  private static final int ROUNDS = Integer.getInteger("stop.rounds", 40);
  private static final int ROUNDS_PER_THREAD = 10;

  private final Random random = new Random(Long.getLong("stop.seed", 1));

  protected StopContract(Graphs<C> graphs) {
    super(graphs);
  }

  private Graphs.Graph<C> chat(boolean async) {
    Supplier<Graphs<C>.Chain> chain = () -> async ? graphs.chain().on(pool) : graphs.chain();
    var inner = chain.get();
    inner.nodes.put("search", (Graphs.Node<C>) (state, own) -> Map.of());
    var outer = chain.get();
    outer.nodes.put("think", (Graphs.Node<C>) (state, own) -> Map.of());
    outer.subgraph("tools", inner).nodes.put("answer", (Graphs.Node<C>) StopContract::answer);
    return outer.compile();
  }

  private static Map<String, Object> answer(Map<String, Object> state, Object config) {
    List<Object> answered = new ArrayList<>((List<?>) state.getOrDefault("data", List.of()));
    answered.add(state.get("ticket"));
    return Map.of("data", answered);
  }

  @Test
  void theNextMessageIsAnsweredAndStoredWheneverTheRunWasStopped() throws Exception {
    List<Graphs.Graph<C>> chats = List.of(chat(false), chat(true));
    long[] turnNanos = {0, 0};
    Map<String, List<Object>> answered = new HashMap<>();
    int cutShort = 0;
    for (int round = 0; round < ROUNDS; round++) {
      String thread = threadId + "-" + round / ROUNDS_PER_THREAD;
      int kind = random.nextInt(2);
      var chat = chats.get(kind);
      String first = "stopped " + round;
      String second = "sent " + round;

      Runnable stop = begin(chat, Map.of("ticket", first), graphs.config(thread));
      LockSupport.parkNanos((long) (random.nextDouble() * turnNanos[kind]));
      stop.run();
      long start = System.nanoTime();
      var result =
          (List<?>) chat.start(Map.of("ticket", second), graphs.config(thread)).get("data");
      turnNanos[kind] = System.nanoTime() - start;

      assertThat(result).last().isEqualTo(second);
      answered.put(thread, List.copyOf(result));
      assertThat(result.stream().filter(message -> message.toString().startsWith("sent")))
          .hasSize(round % ROUNDS_PER_THREAD + 1);
      cutShort += result.contains(first) ? 0 : 1;
    }
    pool.shutdown();
    assertThat(pool.awaitTermination(1, TimeUnit.MINUTES)).isTrue();
    answered.forEach(
        (thread, messages) -> {
          var head = chats.get(0).state(graphs.config(thread));
          assertThat(head.values()).containsEntry("data", messages);
          assertThat(head.next()).isNull();
        });
    System.out.printf("%d of %d stopped runs were cut short%n", cutShort, ROUNDS);
    assertThat(cutShort).isGreaterThan(ROUNDS / 4);
  }

  /** Returns what stops the run: an interrupt of a blocking call, or the cancelling of a stream. */
  private Runnable begin(Graphs.Graph<C> chat, Map<String, Object> input, C own) {
    if (random.nextBoolean()) {
      return chat.stream(input, own, pool, node -> {}).cancel();
    }
    Future<?> call = pool.submit(() -> chat.start(input, own));
    return () -> call.cancel(true);
  }

  @ParameterizedTest
  @ValueSource(strings = {"input", "resume", "update"})
  void aRunThatWasLeftInANodeNeverWritesOverWhatCameNext(String next) throws Exception {
    var entered = new CompletableFuture<Void>();
    var late = new CompletableFuture<String>();
    Graphs.Node<C> slowAtFirst =
        (state, own) -> Map.of("data", entered.complete(null) ? late.get() : "new");
    var graph = graphs.chain().then("a", slowAtFirst).compile();
    var left = graph.stream(Map.of(), graphs.config(threadId), pool, node -> {});
    entered.get();

    switch (next) {
      case "input" -> graph.start(Map.of(), config);
      case "resume" -> graph.resume(config);
      default -> graph.update(config, Map.of("data", "new"));
    }
    late.complete("old");
    failure(ConflictException.class, left.end()::join);
    assertThat(graph.state(config).values()).containsEntry("data", "new");
  }

  @Test
  void aWriteThatGotNoAnswerNeitherFailsTheNextRunNorWritesOverIt() throws Exception {
    try (var gateway = new Gateway(Server.shared().address());
        Client impatient =
            Client.builder().address(gateway.address()).timeout(Duration.ofSeconds(2)).build()) {
      Graphs.Node<C> answer = StopContract::answer;
      var direct = graphs.chain().then("answer", answer).compile();
      direct.start(Map.of("ticket", "first"), config);
      var graph = graphs.connect(impatient).chain().then("answer", answer).compile();
      gateway.isHolding = true;
      failure(OutcomeUnknownException.class, () -> graph.start(Map.of("ticket", "lost"), config));
      gateway.isHolding = false;
      graph.start(Map.of("ticket", "next"), config);
      assertThat(direct.state(config).values()).containsEntry("data", List.of("first", "next"));
    }
  }

  @Test
  void aRunThatWasLeftAndSavesFirstDoesNotMakeTheNextOneFail() throws Exception {
    var entered = new CompletableFuture<Void>();
    var late = new CompletableFuture<String>();
    var left = new CompletableFuture<Graphs.Streaming>();
    Graphs.Node<C> node =
        (state, own) -> {
          if (entered.complete(null)) {
            return Map.of("data", late.get());
          }
          late.complete("old");
          failure(ConflictException.class, left.get().end()::join);
          return Map.of("data", "new");
        };
    var graph = graphs.chain().then("a", node).compile();
    left.complete(graph.stream(Map.of(), graphs.config(threadId), pool, name -> {}));
    entered.get();
    assertThat(graph.resume(config)).containsEntry("data", "new");
  }
}
