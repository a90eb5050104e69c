package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIOException;

import io.github.checkpointd.testing.Logs;
import io.github.checkpointd.testing.Proxy;
import io.github.checkpointd.testing.Server;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class LeaseAndReceiptTest {
  record Refund(String order, long cents) {}

  private final Client client = Client.connect(Server.shared().address());
  private final String id = Server.newThreadId();
  private final List<String> calls = new CopyOnWriteArrayList<>();

  @AfterEach
  void close() {
    client.close();
  }

  private String refund(String idempotencyKey) {
    calls.add(idempotencyKey);
    return "refund-" + calls.size();
  }

  @Test
  void aLeaseOutlivesItsTtlAndIsGivenBackByAnInterruptedThread() {
    Lease lease = client.lease(id, hold -> hold.ttl(Duration.ofSeconds(3)));
    assertThatExceptionOfType(LeaseHeldException.class)
        .isThrownBy(() -> client.lease(id, hold -> hold.waitFor(Duration.ofMillis(3500))));
    assertThatExceptionOfType(LeaseHeldException.class).isThrownBy(() -> client.put(id, Map.of()));
    client.put(id, Map.of(), put -> put.lease(lease));

    Thread.currentThread().interrupt();
    lease.close();
    assertThat(Thread.interrupted()).isTrue();
    client.lease(id).close();
    assertThatExceptionOfType(LeaseLostException.class)
        .isThrownBy(() -> client.put(id, Map.of(), put -> put.lease(lease)));
    assertThatExceptionOfType(LeaseLostException.class)
        .isThrownBy(() -> lease.once("refund", 1, this::refund));
    assertThat(calls).isEmpty();
  }

  @Test
  void aLeaseSurvivesARenewalThatHangsAndALostOneIsSignalled() throws Exception {
    var lost = new CountDownLatch(1);
    try (var logs = new Logs();
        var proxy = new Proxy(Server.shared().address());
        Client holder = Client.connect(proxy.address());
        Lease lease =
            holder.lease(id, hold -> hold.ttl(Duration.ofSeconds(6)).onLost(lost::countDown))) {
      proxy.deaf = true;
      while (logs.lines.stream().noneMatch(line -> line.contains("not renewed"))) {
        Thread.sleep(10);
      }
      proxy.deaf = false;
      assertThat(lost.await(4, TimeUnit.SECONDS)).isFalse();
      holder.put(id, Map.of(), put -> put.lease(lease));

      proxy.deaf = true;
      assertThat(lost.await(60, TimeUnit.SECONDS)).isTrue();
      proxy.deaf = false;
    }
  }

  @Test
  void twoApproversAtOnceCauseOneRefund() {
    var approvers =
        Stream.generate(
                () ->
                    CompletableFuture.supplyAsync(
                        () -> {
                          try (Lease lease =
                              client.lease(id, hold -> hold.waitFor(Duration.ofMinutes(1)))) {
                            return lease.once("refund", 42, this::refund);
                          }
                        }))
            .limit(2)
            .toList();
    assertThat(approvers.stream().map(CompletableFuture::join))
        .containsExactly("refund-1", "refund-1");
    assertThat(calls).hasSize(1);
  }

  @Test
  void argumentsAreComparedByValue() {
    client.once(id, "refund", new Refund("o-1", 500), this::refund);
    String again = client.once(id, "refund", Map.of("cents", 500, "order", "o-1"), this::refund);
    assertThat(again).isEqualTo("refund-1");
    assertThatExceptionOfType(ReceiptMismatchException.class)
        .isThrownBy(() -> client.once(id, "refund", new Refund("o-1", 501), this::refund));
    assertThat(calls).hasSize(1);
  }

  @Test
  void anEffectThatThrewIsUnknownUntilItIsSettledWithTheSameKey() {
    Effect<String, IOException> timesOut =
        key -> {
          throw new IOException(refund(key));
        };
    assertThatIOException().isThrownBy(() -> client.once(id, "refund", null, timesOut));
    assertThatExceptionOfType(EffectUnknownException.class)
        .isThrownBy(() -> client.once(id, "refund", null, this::refund))
        .matches(e -> List.of(e.idempotencyKey()).equals(calls));
    // A result of null is a result.
    assertThat(client.<String, RuntimeException>once(id, "refund", null, this::refund, key -> null))
        .isNull();
    assertThat(client.<String, RuntimeException>once(id, "refund", null, this::refund)).isNull();
    assertThat(calls).hasSize(1);
  }
}
