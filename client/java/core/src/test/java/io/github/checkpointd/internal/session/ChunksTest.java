package io.github.checkpointd.internal.session;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.common.hash.Hashing;
import com.google.protobuf.ByteString;
import io.github.checkpointd.Client;
import io.github.checkpointd.internal.encoding.Json;
import io.github.checkpointd.internal.encoding.Packing;
import io.github.checkpointd.testing.Server;
import java.io.IOException;
import java.nio.file.Files;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.UserMessage;

/** A step stores what it changed, whatever kind of value that is part of. */
class ChunksTest {
  private static final int STEPS = 10;

  static Stream<Named<Map<?, ?>>> vectors() throws IOException {
    String text = Files.readString(Server.REPOSITORY.resolve("tests/vectors/cuts.json"));
    return ((List<?>) ((Map<?, ?>) Json.parse(text, 0)).get("cases"))
        .stream()
            .map(vector -> Named.of((String) ((Map<?, ?>) vector).get("name"), (Map<?, ?>) vector));
  }

  @ParameterizedTest
  @MethodSource("vectors")
  void cutsAreThoseOfTheOtherLanguages(Map<?, ?> vector) {
    List<String> items = items(number(vector.get("items")), number(vector.get("length")));
    Object value =
        Map.of(
                "text",
                String.join("", items),
                "list",
                items,
                "zeros",
                ByteString.copyFrom(new byte[items.size()]))
            .get(vector.get("as"));

    assertThat(sizes(value))
        .isEqualTo(((List<?>) vector.get("chunks")).stream().map(ChunksTest::number).toList());
  }

  @Test
  void aKeyEndsTheRunBeforeALargeItemAndStaysWithAMediumOne() {
    Map<String, Object> value = new LinkedHashMap<>();
    value.put("a", 1);
    value.put("large", "x".repeat(5000));
    value.put("b", 2);
    value.put("medium", "x".repeat(200));
    value.put("c", 3);

    assertThat(sizes(value)).containsExactly(1, 3 + 6, 5003, 3, 7 + 202, 3);
  }

  static Stream<Arguments> changes() {
    byte[] bytes = new byte[160_000];
    new Random(1).nextBytes(bytes);
    String text = HexFormat.of().formatHex(bytes);
    List<String> items = items(20_000 + STEPS, 20);
    Map<String, IntFunction<Object>> changes = new LinkedHashMap<>();
    changes.put("text that grows", step -> text.substring(0, 60_000 + 100 * step));
    changes.put(
        "text that grows past a longer header", step -> text.substring(0, 65_000 + 100 * step));
    changes.put("text that slides", step -> text.substring(100 * step, 300_000 + 100 * step));
    changes.put(
        "a message that grows",
        step ->
            List.of(
                new UserMessage("hi"),
                new AssistantMessage(text.substring(0, 60_000 + 100 * step))));
    changes.put("a window of small items", step -> items.subList(step, 20_000 + step));
    return changes.entrySet().stream()
        .map(change -> Named.of(change.getKey(), change.getValue()))
        .flatMap(
            change ->
                Stream.of(
                    Arguments.of(change, Named.of("one client", false)),
                    Arguments.of(change, Named.of("a new client for each step", true))));
  }

  @ParameterizedTest
  @MethodSource("changes")
  void aSmallChangeOfALargeValueTakesLittleSpace(IntFunction<Object> valueAt, boolean isCold) {
    String id = Server.newThreadId();
    try (Client client = connect();
        Client reader = connect()) {
      client.put(id, Map.of("value", valueAt.apply(0)));
      long before = client.getThread(id).orElseThrow().sizeBytes();
      for (int step = 1; step <= STEPS; step++) {
        try (Client fresh = connect()) {
          Client writer = isCold ? fresh : client;
          writer.get(id);
          writer.put(id, Map.of("value", valueAt.apply(step)));
        }
      }

      assertThat((client.getThread(id).orElseThrow().sizeBytes() - before) / STEPS)
          .isLessThan(10_000);
      assertThat(reader.get(id).orElseThrow().values())
          .isEqualTo(Map.of("value", valueAt.apply(STEPS)));
    }
  }

  private static Client connect() {
    return Client.connect(Server.shared().address());
  }

  private static List<String> items(int count, int length) {
    return IntStream.range(0, count)
        .mapToObj(n -> Hashing.sha256().hashString("" + n, UTF_8).toString().substring(0, length))
        .toList();
  }

  private static List<Integer> sizes(Object tree) {
    return Chunks.cut(Packing.toArray(tree)).stream().map(Chunk::size).toList();
  }

  private static int number(Object value) {
    return ((Number) value).intValue();
  }
}
