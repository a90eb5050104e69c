package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.checkpointd.ConflictException;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Callers in processes of their own approve one page. */
public abstract class ProcessContract<C> extends SaverTestBase<C> {
  private static final int PROCESSES = Integer.getInteger("expect.processes", 2);
  private static final int ROUNDS = Integer.getInteger("expect.rounds", 10);

  private final List<Child> approvers = new ArrayList<>();

  protected ProcessContract(Graphs<C> graphs) {
    super(graphs);
  }

  @AfterEach
  void killApprovers() {
    approvers.forEach(Child::close);
  }

  private void launch(int count) throws IOException {
    while (approvers.size() < count) {
      approvers.add(
          Child.jvm(Approver.class, graphs.getClass().getName(), Server.shared().address()));
    }
    for (Child approver : approvers) {
      approver.await("(ready)");
    }
  }

  private Graphs.Graph<C> order() {
    return Approver.order(graphs, (state, own) -> Map.of());
  }

  /** Returns the id of the checkpoint that waits for approval. */
  private String pause(String thread) {
    order().start(Map.of(), graphs.config(thread));
    return order().state(graphs.config(thread)).id();
  }

  @Test
  @Timeout(900)
  void ofSeveralProcessesExactlyOnePays() throws Exception {
    launch(PROCESSES);
    var random = new Random(1);
    for (int round = 0; round < ROUNDS; round++) {
      String thread = Server.newThreadId();
      String page = thread + " " + pause(thread) + " " + random.nextInt(100);
      Collections.shuffle(approvers, random);
      for (Child approver : approvers) {
        approver.tell(page);
        Thread.sleep(round % 2 * random.nextInt(20));
      }
      List<String> ends = new ArrayList<>();
      int payments = 0;
      for (Child approver : approvers) {
        ends.add(approver.await(thread + " ends: (.*)\\."));
        payments += approver.output().contains(thread + " pays") ? 1 : 0;
      }
      assertThat(payments).isOne();
      assertThat(ends).containsOnly("approved", "refused").containsOnlyOnce("approved");
    }
  }

  @Test
  void aKilledClaimantBlocksForAtMostTenSecondsAndALiveOneForAsLongAsItPays() throws Exception {
    launch(1);
    String slowThread = Server.newThreadId();
    C slowPage = graphs.saver().expect(graphs.config(slowThread, pause(slowThread), Map.of()));
    var entered = new CompletableFuture<Void>();
    var paid = new CompletableFuture<Map<String, Object>>();
    var slow =
        Approver.order(
            graphs,
            (state, own) -> {
              entered.complete(null);
              return paid.get();
            });
    Future<?> slowRun = pool.submit(() -> slow.resume(slowPage));
    entered.get();

    String checkpointId = pause(threadId);
    approvers.get(0).tell(threadId + " " + checkpointId + " 120000");
    approvers.get(0).await("(" + threadId + " pays)");
    approvers.get(0).close();
    Instant killedAt = Instant.now();
    C page = graphs.saver().expect(graphs.config(threadId, checkpointId, Map.of()));
    int refusals = 0;
    while (true) {
      Instant askedAt = Instant.now();
      try {
        order().resume(page);
        break;
      } catch (ConflictException refused) {
        assertThat(askedAt).isBefore(killedAt.plusSeconds(10));
        refusals++;
      }
    }
    System.out.printf(
        "Approved %d ms after the kill%n", Duration.between(killedAt, Instant.now()).toMillis());
    assertThat(refusals).isPositive();

    failure(ConflictException.class, () -> order().resume(slowPage));
    paid.complete(Map.of());
    slowRun.get();
  }
}
