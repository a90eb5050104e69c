package io.github.checkpointd.testing;

import static io.github.checkpointd.testing.SaverTestBase.failure;
import static io.github.checkpointd.testing.SaverTestBase.log;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.EffectUnknownException;
import io.github.checkpointd.testing.Graphs.Snapshot;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** What {@link Doomed} began is finished here, after its JVM and the server were both killed. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
public abstract class CrashContract<C> {
  private final Graphs<C> graphs;
  private Server server;
  private Client client;
  private String idempotencyKey;

  protected CrashContract(Graphs<C> graphs) {
    this.graphs = graphs;
  }

  @BeforeAll
  void runAndKill() throws Exception {
    server = new Server();
    client = Client.connect(server.address());
    try (Child jvm = Child.jvm(Doomed.class, graphs.getClass().getName(), server.address())) {
      idempotencyKey = jvm.await("refunded with (\\S+)\\.");
    }
    server.kill();
    server.start();
    graphs.connect(client);
  }

  @BeforeEach
  void forgetNodes() {
    graphs.takeRan();
  }

  @AfterAll
  void stop() {
    client.close();
    server.close();
  }

  @Test
  void aPausedRunIsFinishedByAnotherJvm() {
    Map<String, Object> result = graphs.approval().compile().resume(graphs.config("approval"));
    assertThat(graphs.takeRan()).containsExactly("review", "write");
    assertThat(log(result)).containsExactly("prepare", "review", "write");
    assertThat(result.get("messages")).isEqualTo(graphs.lookup("ticket-42"));
  }

  @Test
  void replaysAndForksLeaveTheHistoryWhole() throws Exception {
    var graph = Doomed.threeSteps(graphs);
    C config = graphs.config("time-travel");
    List<Snapshot<C>> before = graph.history(config);
    assertThat(before.stream().map(Snapshot::node))
        .containsExactly("three", "two", "one", "__START__", "three", "two", "one", "__START__");
    Snapshot<C> old = before.get(6);

    assertThat(log(graph.resume(old.config()))).containsExactly("one", "two", "three");
    assertThat(graphs.takeRan()).containsExactly("two", "three");
    List<Snapshot<C>> after = graph.history(config);
    assertThat(after.subList(2, after.size()))
        .usingRecursiveFieldByFieldElementComparatorIgnoringFields("config")
        .isEqualTo(before);
    assertThat(client.list("time-travel").limit(2).map(checkpoint -> checkpoint.parentId()))
        .containsExactly(after.get(1).id(), old.id());

    for (String name : List.of("x", "y", "z")) {
      C fork = graphs.saver().fork(old.config(), "fork-" + name);
      graph.update(fork, Map.of("log", List.of(name), "step", name));
      assertThat(graph.state(fork).values()).containsEntry("step", name);
      assertThat(log(graph.resume(fork))).containsExactly("one", name, "two", "three");
      assertThat(graph.history(fork)).hasSize(5);
    }
    assertThat(graph.history(config)).hasSameSizeAs(after);
  }

  @Test
  void approveOnAStalePageRunsNoNode() throws Exception {
    var graph = graphs.approval().compile();
    C config = graphs.config("stale-page");
    C shown = graph.state(config).config();
    graph.update(graphs.saver().expect(shown), Map.of("ticket", "ticket-43"));

    var conflict =
        failure(ConflictException.class, () -> graph.resume(graphs.saver().expect(shown)));
    assertThat(conflict.revision()).isEqualTo(client.get("stale-page").orElseThrow().revision());
    assertThat(conflict.headId()).isEqualTo(graph.state(config).id());
    failure(ConflictException.class, () -> graph.update(graphs.saver().expect(shown), Map.of()));
    assertThat(graphs.takeRan()).isEmpty();

    assertThat(graph.resume(graphs.saver().expect(graph.state(config).config())))
        .containsEntry("ticket", "ticket-43");
    assertThat(graphs.takeRan()).containsExactly("review", "write");
  }

  @Test
  void valuesKeepTheirClassesInANewJvm() {
    var graph = graphs.chain().then("keep").compile();
    assertThat(graph.state(graphs.config("values")).values().get("data")).isEqualTo(Doomed.VALUES);
  }

  @Test
  void aRefundInFlightIsNotSentAgain() {
    var saver = graphs.saver();
    Graphs.Node<C> refund =
        (state, config) -> {
          String charge = saver.once(config, "charge", 42, CrashContract::notAgain);
          var unknown =
              failure(
                  EffectUnknownException.class,
                  () -> saver.once(config, "refund", 42, CrashContract::notAgain));
          assertThat(unknown.idempotencyKey()).isEqualTo(idempotencyKey);
          String found = saver.once(config, "refund", 42, CrashContract::notAgain, key -> key);
          return Map.of("data", List.of(charge, found));
        };
    var graph = graphs.chain().then("prepare").then("refund", refund).compile();
    // The dead holder's lease has to run out first.
    try (var lease =
        saver.lease(graphs.config("refund"), hold -> hold.waitFor(Duration.ofMinutes(1)))) {
      assertThat(graph.resume(lease.config()))
          .containsEntry("data", List.of("charged", idempotencyKey));
    }
    assertThat(graphs.takeRan()).containsExactly("refund");
  }

  private static String notAgain(String key) {
    throw new AssertionError("The side effect was repeated");
  }
}
