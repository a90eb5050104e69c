package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.checkpointd.testing.Proxy;
import io.github.checkpointd.testing.Server;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class ClientTest {
  private final Client client = Client.connect(Server.shared().address());
  private final String id = Server.newThreadId();

  @AfterEach
  void close() {
    client.close();
  }

  @Test
  void aStaleWriteIsRefusedAndNamesTheCurrentRevision() {
    long seen =
        client.put(id, Map.of("pickup", "tomorrow"), put -> put.expectedRevision(0)).revision();
    Checkpoint changed =
        client.put(id, Map.of("pickup", "friday"), put -> put.expectedRevision(seen));

    assertThatExceptionOfType(ConflictException.class)
        .isThrownBy(
            () -> client.put(id, Map.of("confirmed", true), put -> put.expectedRevision(seen)))
        .matches(e -> e.revision() == changed.revision() && e.headId().equals(changed.id()));
    assertThatExceptionOfType(ConflictException.class)
        .isThrownBy(() -> client.delete(id, delete -> delete.expectedRevision(seen)));
    assertThat(client.get(id)).contains(changed);
  }

  @Test
  void textThatIsNotUnicodeIsRefusedAndNeverTakenForOtherText() {
    String broken = id + (char) 0xd800;
    client.put(id + "?", Map.of("a", 1));
    List<Runnable> calls =
        List.of(
            () -> client.get(broken),
            () -> client.delete(broken),
            () -> client.fork(id + "?", broken),
            () -> client.put(id, Map.of(broken, 1)),
            () -> client.put(id, Map.of(), put -> put.labels(Map.of("user", broken))),
            () -> client.once(id + "?", broken, null, key -> 1));
    for (Runnable call : calls) {
      assertThatExceptionOfType(InvalidArgumentException.class)
          .isThrownBy(call::run)
          .withMessageContaining("lone surrogate");
    }
    assertThat(client.get(id + "?")).isPresent();
    assertThat(client.get(id)).isEmpty();
  }

  @Test
  void historyIsPagedNewestFirstAndCanBeFilteredForkedAndPruned() {
    List<String> ids =
        IntStream.range(0, 105)
            .mapToObj(
                n ->
                    client
                        .put(id, Map.of("n", n), put -> put.metadata(Map.of("tens", n / 10)))
                        .id())
            .toList();
    assertThat(client.list(id).map(c -> c.values().get("n")))
        .hasSize(105)
        .startsWith(104, 103)
        .endsWith(0);
    assertThat(
            client.list(
                id, list -> list.filter(Map.of("tens", 3L)).before(ids.get(32)).omitState()))
        .allMatch(checkpoint -> checkpoint.values().isEmpty())
        .map(Checkpoint::id)
        .containsExactly(ids.get(31), ids.get(30));

    ThreadInfo fork = client.fork(id, id + "-b", from -> from.checkpointId(ids.get(2)));
    assertThat(fork.checkpointCount()).isEqualTo(3);
    assertThat(fork.forkedFrom()).contains(id);
    assertThatExceptionOfType(AlreadyExistsException.class)
        .isThrownBy(() -> client.fork(id, id + "-b"));

    assertThat(client.prune(id, prune -> prune.keepLast(5).dryRun())).isEqualTo(100);
    assertThat(client.prune(id, prune -> prune.keepLast(5))).isEqualTo(100);
    assertThat(client.delete(id)).isTrue();
    assertThat(client.get(id)).isEmpty();
    assertThatExceptionOfType(NotFoundException.class).isThrownBy(() -> client.fork(id, id + "-c"));
    assertThat(client.get(id + "-b").orElseThrow().values()).isEqualTo(Map.of("n", 2));
  }

  @Test
  void threadsAreFoundByLabelAndStatus() {
    Map<String, String> labels = Map.of("user", id);
    client.put(id, Map.of(), put -> put.labels(labels).next("review").status(Status.INTERRUPTED));
    assertThat(
            client
                .listThreads(all -> all.labels(labels).status(Status.INTERRUPTED))
                .map(ThreadInfo::id))
        .containsExactly(id);
    assertThat(
            client
                .updateThread(id, to -> to.removeLabels("user").ttl(Duration.ofDays(1)))
                .expiresAt())
        .isPresent();
    assertThat(client.listThreads(all -> all.labels(labels))).isEmpty();
  }

  @Test
  void erasingAUserTakesTheirForksAndNothingElse() {
    client.put(id, Map.of(), put -> put.labels(Map.of("user", id)));
    client.fork(id, id + "-fork");
    client.put(id + "-other", Map.of());
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> client.deleteThreads(all -> all.labels(Map.of())));
    assertThat(client.deleteThreads(all -> all.labels(Map.of("user", id)))).isEqualTo(2);
    assertThat(client.getThread(id + "-fork")).isEmpty();
    assertThat(client.getThread(id + "-other")).isPresent();
  }

  @Test
  void erasingIdleThreadsSparesTheExempt() {
    var labels = Map.of("user", id);
    client.put(id, Map.of(), put -> put.labels(labels).ttl(Duration.ZERO));
    client.put(id + "-idle", Map.of(), put -> put.labels(labels));
    assertThat(client.deleteThreads(all -> all.labels(labels).idleFor(Duration.ZERO))).isEqualTo(1);
    assertThat(client.getThread(id).orElseThrow().ttl()).contains(Duration.ZERO);
  }

  @Test
  void aLimitIsNamed() {
    assertThatExceptionOfType(LimitExceededException.class)
        .isThrownBy(() -> client.put("x".repeat(4000), Map.of()))
        .matches(e -> e.max() == 1024 && e.limit().contains("thread"));
  }

  @Test
  void twentyMegabytesComeBackExactly() {
    byte[] bytes = new byte[20_000_000];
    new Random(1).nextBytes(bytes);
    client.put(id, Map.of("file", bytes));
    try (Client other = Client.connect(Server.shared().address())) {
      assertThat((byte[]) other.get(id).orElseThrow().values().get("file")).isEqualTo(bytes);
    }
  }

  @Test
  void editingOneFileOfManySendsOnlyThatFile() throws Exception {
    Map<String, String> files = new HashMap<>();
    IntStream.range(0, 100).forEach(n -> files.put("file-" + n, (n + ",").repeat(3000)));
    client.put(id, Map.of("files", files));
    try (var proxy = new Proxy(Server.shared().address());
        Client other = Client.connect(proxy.address())) {
      other.get(id);
      files.put("file-50", "new".repeat(3000));
      other.put(id, Map.of("files", files));
      assertThat(proxy.sent.get()).isLessThan(15_000);
    }
    assertThat(client.get(id).orElseThrow().values().get("files")).isEqualTo(files);
  }

  @Test
  void twoClientsThatEditDeleteAndPruneAlwaysReadWhatWasWritten() {
    var random = new Random(7);
    List<Object> items = new ArrayList<>();
    try (Client other = Client.connect(Server.shared().address())) {
      for (int step = 0; step < 150; step++) {
        Client writer = random.nextBoolean() ? client : other;
        switch (random.nextInt(12)) {
          case 0 -> writer.delete(id);
          case 1 -> writer.prune(id, prune -> prune.keepLast(1));
          case 2 -> items.subList(0, items.size() / 3).clear();
          default ->
              items.add(
                  random.nextInt(items.size() + 1),
                  Map.of("text", ("" + random.nextInt(4)).repeat(100 * random.nextInt(5))));
        }
        writer = random.nextBoolean() ? client : other;
        Map<String, Object> values = Map.of("items", items, "key-" + random.nextInt(2), items);
        writer.put(id, values);
        assertThat((random.nextBoolean() ? client : other).get(id).orElseThrow().values())
            .isEqualTo(values);
      }
    }
  }
}
