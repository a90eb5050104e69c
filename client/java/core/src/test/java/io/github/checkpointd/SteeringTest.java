package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.checkpointd.testing.Server;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class SteeringTest {
  private final Client client = Client.connect(Server.shared().address());
  private final String id = Server.newThreadId();

  @AfterEach
  void close() {
    client.close();
  }

  private static Map<String, Object> said(String text) {
    return Map.of("messages", List.of(Map.of("role", "user", "content", text)));
  }

  @Test
  void aTagBringsBackWhatAnUndoTookAway() {
    client.put(id, said("one"));
    Checkpoint two = client.put(id, said("two"));
    assertThat(client.tag(id, "both").tags()).isEqualTo(Map.of("both", two.id()));
    assertThatExceptionOfType(ConflictException.class)
        .isThrownBy(() -> client.undo(id, it -> it.expectedRevision(1)));
    assertThat(client.undo(id).preview()).isEqualTo("one");
    client.undo(id);
    assertThat(client.get(id).orElseThrow().values()).isEmpty();
    assertThat(client.restore(id, two.id()).preview()).isEqualTo("two");
    String smiles = "😀".repeat(120);
    assertThat(client.restore(id, two.id(), it -> it.values(said(smiles + "!"))).preview())
        .isEqualTo(smiles);
    assertThat(client.untag(id, "both").tags()).isEmpty();
    assertThatExceptionOfType(NotFoundException.class).isThrownBy(() -> client.untag(id, "both"));
  }

  @Test
  void aThreadOnHoldOutlastsErasureUntilTheHoldIsLifted() {
    List.of(id, id + "free").forEach(name -> client.put(name, Map.of(), it -> it.next(id)));
    assertThat(client.hold(id, "case 77").hold().orElseThrow().reason()).isEqualTo("case 77");
    assertThatExceptionOfType(HeldException.class).isThrownBy(() -> client.delete(id));
    assertThatExceptionOfType(HeldException.class)
        .isThrownBy(() -> client.deleteThreads(it -> it.next(id)))
        .withMessageMatching("1 of the threads stay.* 1 others were erased.");
    assertThat(client.liftHold(id).hold()).isEmpty();
    assertThat(client.deleteThreads(it -> it.next(id))).isEqualTo(1);
  }

  @Test
  void aCursorGoesOnAfterItsRowAndChoosesNothingToDelete() {
    List.of("a", "b", "c").forEach(name -> client.put(id + name, Map.of(), it -> it.next(id)));
    String cursor = client.listThreads(it -> it.next(id)).findFirst().orElseThrow().cursor();
    assertThat(client.listThreads(it -> it.next(id).after(cursor)).map(ThreadInfo::id))
        .containsExactly(id + "b", id + "a");
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> client.deleteThreads(it -> it.after(cursor)));
  }

  @Test
  void theFirstAnswerStaysAndAWatcherSeesIt() {
    client.put(id, Map.of(), it -> it.next(id).status(Status.INTERRUPTED));
    try (var watch = client.watchThreads(it -> it.next(id).status(Status.INTERRUPTED))) {
      var rows = watch.iterator();
      assertThat(rows.next().answeredAt()).isEmpty();
      String asked = client.interrupts(id).get(0).id();
      client.answer(id, asked, Map.of("ok", true), it -> it.by("first"));
      assertThatExceptionOfType(ConflictException.class)
          .isThrownBy(() -> client.answer(id, asked, false))
          .withMessageContaining("first");
      assertThat(rows.next().answeredAt()).isPresent();
    }
    var answer = client.interrupts(id).get(0).answer().orElseThrow();
    assertThat(List.of(answer.by(), answer.value())).containsExactly("first", Map.of("ok", true));
  }

  @Test
  void aWatchGoesOnAfterARestartWithoutRepeatingAndEndsWhenClosed() throws Exception {
    try (var server = new Server();
        var own = Client.connect(server.address())) {
      var watch = own.watch(id);
      var rows = watch.iterator();
      assertThat(rows.next()).isEmpty();
      own.put(id, said("one"));
      assertThat(rows.next().orElseThrow().preview()).isEqualTo("one");
      var following = CompletableFuture.supplyAsync(rows::next);
      server.kill();
      server.start();
      own.put(id, said("two"));
      assertThat(following.get().orElseThrow().preview()).isEqualTo("two");
      var more = CompletableFuture.supplyAsync(rows::hasNext);
      watch.close();
      assertThat(more.get()).isFalse();

      server.kill();
      var late = Client.builder().address(server.address()).timeout(Duration.ofMillis(200));
      try (var hasty = late.build()) {
        assertThatExceptionOfType(UnavailableException.class)
            .isThrownBy(() -> hasty.watch(id).findFirst());
      }
    }
  }

  @Test
  void closingAClientEndsItsWatches() throws Exception {
    var rows = client.watch(id).iterator();
    assertThat(rows.next()).isEmpty();
    var more = CompletableFuture.supplyAsync(rows::hasNext);
    client.close();
    assertThat(more.get()).isFalse();
  }
}
