package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.ConflictException;
import io.github.checkpointd.GraphChangedException;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.Interrupt;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.LeaseHeldException;
import io.github.checkpointd.NotFoundException;
import io.github.checkpointd.Status;
import io.github.checkpointd.ThreadInfo;
import io.github.checkpointd.testing.Graphs.Graph;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Going back in a thread, its pauses and their answers, and a graph that has changed. */
abstract class SteeringContract<C> extends SaverTestBase<C> {
  SteeringContract(Graphs<C> graphs) {
    super(graphs);
  }

  private ThreadInfo row() {
    return client.getThread(threadId).orElseThrow();
  }

  private void answer(Object value) {
    client.answer(threadId, client.interrupts(threadId).get(0).id(), value);
  }

  private Graphs<C>.Chain nested(String paused) {
    Graphs.Node<C> check = (state, given) -> Map.of("data", "checked " + state.get("ticket"));
    var inner = graphs.chain().then("check", check).then(paused).pauseBefore(paused);
    return graphs.chain().then("prepare").subgraph("order", inner).then("write");
  }

  @Test
  void undoGoesBackRunByRunToTheEmptyStateAndRunsNoNode() {
    Graph<C> graph = graphs.chain().then("a").compile();
    graph.start(Map.of("messages", graphs.lookup("one").subList(0, 2)), config);
    graph.start(Map.of("messages", graphs.lookup("two").subList(0, 1)), config);
    assertThat(row().preview()).isEqualTo("two");
    var latest = graph.state(config);
    graphs.takeRan();

    assertThat(log(graph.state(graphs.saver().undo(config)).values())).containsExactly("a");
    assertThat(row().preview()).isEqualTo("one");
    graphs.saver().undo(config);
    assertThat(graph.state(config).values()).isEmpty();
    failure(NotFoundException.class, () -> graphs.saver().undo(config));
    assertThat(graphs.takeRan()).isEmpty();

    assertThat(log(graph.start(TICKET, config))).containsExactly("a");
    graphs.saver().restore(latest.config());
    assertThat(log(graph.start(TICKET, config))).containsExactly("a", "a", "a");
  }

  @Test
  void undoRespectsLeasesAndWhatWasShown() {
    Graph<C> graph = graphs.chain().then("a").compile();
    graph.start(TICKET, config);
    C stale = graphs.saver().expect(graph.state(config).config());
    graph.start(TICKET, config);
    failure(ConflictException.class, () -> graphs.saver().undo(stale));
    failure(InvalidArgumentException.class, () -> graphs.saver().restore(stale));
    try (var lease = graphs.saver().lease(config)) {
      failure(LeaseHeldException.class, () -> graphs.saver().undo(config));
      assertThat(log(graph.state(graphs.saver().undo(lease.config())).values())).hasSize(1);
    }
  }

  @Test
  void aRunGoesOnWithTheValuesAndTheNextNodeOfARestore() {
    Graph<C> graph = graphs.chain().then("a", "b", "c").compile();
    graph.start(TICKET, config);
    graphs.takeRan();
    client.restore(
        threadId, row().headId(), it -> it.values(Map.of("log", List.of("x"))).next("b"));
    assertThat(log(graph.resume(config))).containsExactly("x", "b", "c");
    assertThat(graphs.takeRan()).containsExactly("b", "c");
  }

  @Test
  void aBreakpointIsAnInterruptThatItsAnswerResumesOnce() {
    Graphs.Node<C> pay =
        (state, given) -> Map.of("data", client.interrupts(threadId).size() + " open");
    Graph<C> graph =
        graphs.chain().then("quote").then("pay", pay).pauseBefore("pay").described().compile();
    graph.start(TICKET, config);
    assertThat(row().status()).isEqualTo(Status.INTERRUPTED);
    assertThat(client.interrupts(threadId)).map(Interrupt::node).containsExactly("pay");
    assertThat(client.interrupts(threadId).get(0).id()).matches("[0-9a-f]{32}");
    assertThat(graphs.saver().answered(config)).isEmpty();

    answer("yes");
    C first = graphs.saver().answered(config).orElseThrow();
    C second = graphs.saver().answered(config).orElseThrow();
    assertThat(graph.resume(first)).containsEntry("data", "0 open");
    failure(ConflictException.class, () -> graph.resume(second));
    assertThat(graphs.takeRan()).containsExactly("quote", "pay");

    graphs.saver().undo(config);
    assertThat(row().next()).containsExactly("pay");
    assertThat(row().status()).isEqualTo(Status.UNFINISHED);
    assertThat(graphs.saver().answered(config)).isEmpty();
  }

  @Test
  void aPauseInASubgraphIsTheThreadsAndAnUndoneOneStopsThereAgain() {
    Graph<C> graph = nested("pay").described().compile();
    graph.start(TICKET, config);
    assertThat(client.interrupts(threadId)).map(Interrupt::node).containsExactly("order");
    answer("yes");
    graph.resume(graphs.saver().answered(config).orElseThrow());
    assertThat(graphs.takeRan()).containsExactly("prepare", "check", "pay", "write");
    assertThat(client.interrupts(threadId)).isEmpty();

    graph.resume(graphs.saver().undo(config));
    assertThat(graphs.takeRan()).containsExactly("check");
    assertThat(client.interrupts(threadId)).singleElement().matches(it -> it.answer().isEmpty());
    assertThat(graph.resume(config)).containsEntry("data", "checked " + TICKET.get("ticket"));
    assertThat(graphs.takeRan()).containsExactly("pay", "write");
  }

  @Test
  void anUndoneSubgraphRunsAgainAlsoIfItHadFinishedInAnEarlierRun() {
    Graph<C> graph = nested("pay").compile();
    for (int turn = 0; turn < 2; turn++) {
      graph.start(TICKET, config);
      graph.resume(config);
    }
    graphs.takeRan();
    graph.resume(graphs.saver().undo(config));
    assertThat(graphs.takeRan()).containsExactly("check");
    graph.resume(config);
    assertThat(graphs.takeRan()).containsExactly("pay", "write");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aResumeAtARenamedNodeWritesNothingAndNewInputIsAccepted(boolean inSubgraph) {
    var before = inSubgraph ? nested("review") : graphs.approval();
    before.described().compile().start(TICKET, config);
    ThreadInfo waiting = row();
    graphs.connect(client).takeRan();
    var after = inSubgraph ? nested("approve") : graphs.chain().then("prepare", "approve");
    Graph<C> renamed = after.described().compile();

    assertThat(failure(GraphChangedException.class, () -> renamed.resume(config)))
        .hasMessageContaining("review");
    assertThat(row()).isEqualTo(waiting).matches(it -> it.status() == Status.INTERRUPTED);
    assertThat(graphs.takeRan()).isEmpty();
    renamed.start(TICKET, config);
    assertThat(graphs.takeRan()).startsWith("prepare");
  }

  @Test
  void whoResumesAThreadDoesNotBecomeItsOwner() {
    Graph<C> graph = graphs.connect(client, it -> it.fixedLabels("user")).approval().compile();
    graph.start(TICKET, graphs.config(threadId, null, Map.of("user", "u7")));
    var staff = Map.of("user", "staff", "desk", "3");
    graph.resume(graphs.config(threadId, null, Map.of(GraphSaver.LABELS, staff)));
    assertThat(row().labels()).isEqualTo(Map.of("user", "u7", "desk", "3"));
  }
}
