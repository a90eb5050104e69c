package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.LeaseHeldException;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Several callers approve one page. Each has a saver of its own, unless a test says otherwise. */
public abstract class ExpectContract<C> extends SaverTestBase<C> {
  private final BlockingQueue<CompletableFuture<String>> payments = new LinkedBlockingQueue<>();

  /** Waits until the test ends the payment. */
  private final Graphs.Node<C> pay =
      (state, own) -> {
        var payment = new CompletableFuture<String>();
        payments.add(payment);
        return Map.of("data", payment.get(1, TimeUnit.MINUTES));
      };

  protected ExpectContract(Graphs<C> graphs) {
    super(graphs);
  }

  private Graphs.Graph<C> order(Graphs.Node<C> payment) {
    return graphs
        .chain()
        .then("quote")
        .then("pay", payment)
        .then("ship")
        .pauseBefore("pay")
        .compile();
  }

  private Graphs.Graph<C> order() {
    return order((state, own) -> Map.of("data", "paid"));
  }

  private Graphs.Graph<C> orderElsewhere() {
    graphs.connect(client);
    return order();
  }

  /** Runs to the pause, and gives what a web page would send back: only ids. */
  private C approval(Graphs.Graph<C> graph) {
    graph.start(Map.of(), config);
    graphs.takeRan();
    return page(graph);
  }

  private C page(Graphs.Graph<C> graph) {
    return graphs.saver().expect(graphs.config(threadId, graph.state(config).id(), Map.of()));
  }

  private Future<?> resume(Graphs.Graph<C> graph, C approval, boolean streams) {
    return streams
        ? graph.stream(null, approval, pool, node -> {}).end()
        : pool.submit(() -> graph.resume(approval));
  }

  @ParameterizedTest
  @CsvSource({"false,false", "true,false", "true,true"})
  void whoComesWhileTheFirstIsPayingRunsNoNode(boolean streams, boolean sameSaver)
      throws Exception {
    var graph = order(pay);
    Future<?> first = resume(graph, approval(graph), streams);
    var payment = payments.take();
    System.gc();

    var second = sameSaver ? order() : orderElsewhere();
    assertThat(failure(ConflictException.class, () -> second.resume(page(second))))
        .hasMessageContainingAll(threadId, "No node has run");
    payment.complete("paid");
    first.get();
    assertThat(graphs.takeRan()).containsExactly("pay", "ship");
  }

  @Test
  void anEditThatExpectsIsRefusedWhileAnotherIsPaying() throws Exception {
    var graph = order(pay);
    Future<?> first = resume(graph, approval(graph), false);
    var payment = payments.take();
    failure(ConflictException.class, () -> graph.update(page(graph), Map.of("ticket", "other")));
    payment.complete("paid");
    first.get();
    assertThat(graph.state(config).values()).doesNotContainKey("ticket");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aPaymentThatFailedOrWasCancelledCanBeApprovedAgain(boolean cancels) throws Exception {
    var graph = order(pay);
    Future<?> first = resume(graph, approval(graph), false);
    var payment = payments.take();
    if (cancels) {
      first.cancel(true);
    } else {
      payment.completeExceptionally(new IOException("The bank is down."));
      failure(IOException.class, first::get);
    }
    var second = orderElsewhere();
    assertThat(second.resume(page(second))).containsEntry("data", "paid");
  }

  @Test
  void aLoopThatRetriesAFailedPaymentIsNotRefusedByItsOwnClaim() {
    var attempts = new AtomicInteger();
    var graph = order((state, own) -> Map.of("data", 1 / (attempts.incrementAndGet() / 3)));
    C approval = approval(graph);
    for (int attempt = 1; attempt < 3; attempt++) {
      failure(ArithmeticException.class, () -> graph.resume(approval));
    }
    assertThat(graph.resume(approval)).containsEntry("data", 1);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theNextPauseCanBeApprovedAtOnce(boolean streams) throws Exception {
    var graph = graphs.chain().then("a", "b", "c").pauseBefore("b").pauseBefore("c").compile();
    resume(graph, approval(graph), streams).get();
    resume(graph, page(graph), streams).get();
    assertThat(graphs.takeRan()).containsExactly("b", "c");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theNextPauseOfASubgraphCanBeApprovedAtOnceByItsRevision(boolean streams) throws Exception {
    var inner = graphs.chain().then("a", "b", "c").pauseBefore("b").pauseBefore("c");
    var graph = graphs.chain().subgraph("inner", inner).compile();
    approval(graph);
    for (int pause = 0; pause < 2; pause++) {
      long revision = client.getThread(threadId).orElseThrow().revision();
      resume(graph, graphs.saver().expect(graph.state(config).config(), revision), streams).get();
    }
    assertThat(graphs.takeRan()).containsExactly("b", "c");
  }

  @Test
  void aStreamThatFailedGivesUpItsClaimOnceItIsGarbage() throws Exception {
    var graph =
        order(
            (state, own) -> {
              throw new IOException("The bank is down.");
            });
    C approval = approval(graph);
    failure(IOException.class, () -> resume(graph, approval, true).get());
    var second = orderElsewhere();
    // The thread that reported the failure can hold the run for a moment longer.
    for (int collections = 1; ; collections++) {
      System.gc();
      try {
        assertThat(second.resume(page(second))).containsEntry("data", "paid");
        return;
      } catch (ConflictException stillClaimed) {
        assertThat(collections).isLessThan(20);
      }
    }
  }

  @Test
  void aLeaseAroundAStreamThatFailsEndsItsHoldAtOnce() throws Exception {
    var graph = order(pay);
    Future<?> first;
    try (var lease = graphs.saver().lease(approval(graph))) {
      first = resume(graph, lease.config(), true);
      var payment = payments.take();
      failure(LeaseHeldException.class, () -> graph.resume(page(graph)));
      payment.completeExceptionally(new IOException("The bank is down."));
      failure(IOException.class, first::get);
    }
    var second = orderElsewhere();
    assertThat(second.resume(page(second))).containsEntry("data", "paid");
  }

  @Test
  void aClaimDoesNotKeepOutNewInput() throws Exception {
    var graph = order(pay);
    Future<?> first = resume(graph, approval(graph), true);
    var payment = payments.take();
    var second = order();
    assertThat(second.resume(approval(second))).containsEntry("data", "paid");
    payment.complete("late");
    failure(ConflictException.class, first::get);
  }

  @Test
  void closingAClientEndsItsClaims() throws Exception {
    try (Client closed = Client.connect(Server.shared().address())) {
      graphs.connect(closed);
      var graph = order(pay);
      resume(graph, approval(graph), true);
      payments.take();
    }
    var second = orderElsewhere();
    assertThat(second.resume(page(second))).containsEntry("data", "paid");
  }

  @Test
  void behindADecoratorOnAPoolExpectHoldsAndOneWarningSaysWhatIsOff() throws Exception {
    graphs.wrap(pool);
    var graph = order(pay);
    try (var logs = new Logs()) {
      C stale = approval(graph);
      graph.update(stale, Map.of("ticket", "edited"));
      failure(ConflictException.class, () -> graph.resume(stale));
      failure(ConflictException.class, () -> graph.update(stale, Map.of()));

      Future<?> first = resume(graph, page(graph), false);
      var payment = payments.take();
      System.gc();
      failure(ConflictException.class, () -> graph.resume(page(graph)));
      payment.complete("paid");
      first.get();
      assertThat(graphs.takeRan()).containsExactly("pay", "ship");
      assertThat(logs.lines).singleElement().asString().contains("wrapper", "overlapping");
    }
  }
}
