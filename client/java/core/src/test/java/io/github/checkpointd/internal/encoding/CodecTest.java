package io.github.checkpointd.internal.encoding;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.protobuf.ByteString;
import io.github.checkpointd.DataLossException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.LimitExceededException;
import io.github.checkpointd.Opaque;
import io.github.checkpointd.internal.session.Chunks;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.URI;
import java.time.DayOfWeek;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.YearMonth;
import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Date;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.UUID;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class CodecTest {
  private static boolean tripped;
  private final Codec codec = new Codec(List.of(), null);

  record Item(String name, long cost, short size, DayOfWeek day) {}

  record Basket(
      List<Item> items,
      SortedMap<Long, Float> prices,
      EnumSet<DayOfWeek> days,
      Optional<Item> gift,
      int[] counts) {}

  static class Account {
    private final long id;

    Account(long id) {
      this.id = id;
    }
  }

  static final class Customer extends Account {
    private final Set<String> tags = Set.of("new");

    Customer(long id) {
      super(id);
    }
  }

  record Box(Object content) {}

  static final class SubAccount extends Account {
    private final String id;

    SubAccount(long parent, String id) {
      super(parent);
      this.id = id;
    }
  }

  @Test
  void aFieldThatASubclassHidesIsKeptToo() {
    var read = (SubAccount) codec.decode(codec.encode(new SubAccount(7, "savings")));
    assertThat(read.id).isEqualTo("savings");
    assertThat(((Account) read).id).isEqualTo(7);
  }

  @Test
  void aValueReadsTheSameWhateverCameBeforeItInAHistory() {
    var random = new Random(1);
    List<Object> choices =
        List.of(1, 1L, true, "a", "ab", List.of("a"), List.of("a", 1), Set.of(1));
    var series = new Packing.Series();
    List<Object> items = new ArrayList<>();
    for (int step = 0; step < 5000; step++) {
      if (random.nextInt(5) < 3 || items.isEmpty()) {
        int at = random.nextBoolean() ? items.size() : random.nextInt(items.size() + 1);
        items.add(at, choices.get(random.nextInt(choices.size())));
      } else {
        items.subList(Math.max(0, items.size() - random.nextInt(4)), items.size()).clear();
      }
      Object tree = codec.toTree(random.nextInt(20) == 0 ? "no list" : items);
      ByteString bytes = Packing.pack(tree);
      assertThat(series.unpack(bytes)).isEqualTo(tree);
      assertThatThrownBy(() -> series.unpack(bytes.substring(0, bytes.size() - 1)))
          .isInstanceOf(DataLossException.class);
      assertThatThrownBy(() -> series.unpack(bytes.concat(bytes)))
          .isInstanceOf(DataLossException.class);
    }
  }

  record Tripwire() {
    static {
      tripped = true;
    }
  }

  static final class Failure extends Exception {}

  static Stream<Arguments> values() {
    var item = new Item("pen", 2, (short) 3, DayOfWeek.MONDAY);
    return Stream.of(
            7,
            7L,
            Long.MIN_VALUE,
            1.5f,
            1.5,
            (short) 1,
            (byte) 1,
            'c',
            "é\0😀",
            new byte[] {0, -1},
            BigInteger.TEN,
            BigInteger.TWO.pow(63),
            BigInteger.TEN.pow(30).negate(),
            new BigDecimal("12.50"),
            new UUID(1, -1),
            LocalDate.of(2026, 3, 1),
            LocalDateTime.parse("2026-03-01T09:30"),
            OffsetDateTime.parse("2026-03-01T09:30:00.25+01:00"),
            Instant.ofEpochSecond(1, 1),
            ZonedDateTime.parse("2026-03-01T09:30+01:00[Europe/Paris]"),
            new Date(5),
            Duration.ofMillis(1500),
            URI.create("urn:a:b"),
            YearMonth.of(2026, 3),
            Optional.empty(),
            Optional.of(item),
            new String[] {"a", null},
            new Item[] {item},
            new Customer(9),
            new Opaque(77, new byte[] {1}),
            new Basket(
                List.of(item),
                new TreeMap<>(Map.of(1L, 2f)),
                EnumSet.of(DayOfWeek.FRIDAY),
                Optional.of(item),
                new int[] {4}))
        .map(value -> Arguments.of(new Object[] {value}));
  }

  @ParameterizedTest
  @MethodSource("values")
  void aValueComesBackWithItsClass(Object value) {
    Object read = codec.decode(codec.encode(value));
    assertThat(read).hasSameClassAs(value).usingRecursiveComparison().isEqualTo(value);
  }

  @Test
  void aRecordSurvivesALanguageThatNarrowsNumbersAndForgetsTypes() {
    var item = Map.of("name", "pen", "cost", 2, "size", 3, "day", "MONDAY", "dropped", true);
    var fields = Map.of("items", List.of(item), "prices", Map.of(1, 2.0));
    var basket = (Basket) codec.fromTree(Extension.record("java", Basket.class.getName(), fields));
    assertThat(basket.items()).containsExactly(new Item("pen", 2, (short) 3, DayOfWeek.MONDAY));
    assertThat(basket.prices()).isEqualTo(Map.of(1L, 2f));
    assertThat(basket.gift()).isEmpty();
  }

  @Test
  void aRecordWhoseClassIsGoneReadsAsItsFieldsAndIsWrittenBackWhole() {
    Extension stored = Extension.record("java", "com.example.Renamed", Map.of("a", 1));
    assertThat(codec.fromTree(stored)).isEqualTo(Map.of("a", 1));
    assertThat(codec.toTree(codec.fromTree(stored))).isEqualTo(stored);
  }

  @Test
  void noClassIsLoadedForAnotherLanguageOrOutsideTheAllowList() {
    String name = CodecTest.class.getName() + "$Tripwire";
    assertThat(codec.fromTree(Extension.record("py", name, Map.of()))).isEqualTo(Map.of());
    assertThat(codec.fromTree(Map.of("@class", name))).isEqualTo(Map.of("@class", name));
    var strict = new Codec(List.of("com.example"), null);
    assertThat(strict.fromTree(Extension.record("java", name, Map.of()))).isEqualTo(Map.of());
    assertThat(tripped).isFalse();
    codec.fromTree(Extension.record("java", name, Map.of()));
    assertThat(tripped).isTrue();
  }

  @Test
  void javaSerializationIsOnlyForTheJdkAndForNamedClasses() {
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> codec.encode(new Failure()))
        .withMessageContainingAll("Failure", "allowTypes");
    var trusting = new Codec(List.of(Failure.class.getName()), null);
    ByteString stored = trusting.encode(new Failure());
    assertThat(trusting.decode(stored)).isInstanceOf(Failure.class);
    assertThat(codec.decode(stored)).isInstanceOf(Opaque.class);
  }

  @Test
  void valuesNest200DeepAndNoDeeper() {
    Object value = 1;
    for (int depth = 0; depth < 200; depth++) {
      value =
          List.of(List.of(value), new Box(value), Map.of("in", value), Set.of(value))
              .get(depth % 4);
    }
    assertThat(codec.decode(codec.encode(value))).isInstanceOf(Set.class);
    List<Object> deeper = new ArrayList<>(List.of(value));
    assertThatExceptionOfType(LimitExceededException.class).isThrownBy(() -> codec.encode(deeper));
    deeper.set(0, deeper);
    assertThatExceptionOfType(LimitExceededException.class).isThrownBy(() -> codec.encode(deeper));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "c1",
        "0101",
        "a1ff",
        "dd7fffffff",
        "df7fffffff",
        "c67fffffff",
        "db7fffffff",
        "c97fffffff08",
        "d40701",
        "d40790",
        "d4097b"
      })
  void damageIsAnErrorAndNoLengthIsTrusted(String hex) {
    assertThatExceptionOfType(DataLossException.class)
        .isThrownBy(() -> codec.decode(ByteString.fromHex(hex)));
  }

  @ParameterizedTest
  @ValueSource(strings = {"91", "8101", "d40591", "d405"})
  void endlessNestingIsRefused(String level) {
    damageIsAnErrorAndNoLengthIsTrusted(level.repeat(100_000));
  }

  @Test
  @Timeout(120)
  void mutatedBytesGiveAValueThatCanBeStoredAgainOrDataLoss() {
    List<Object> corpus = new ArrayList<>(values().map(arguments -> arguments.get()[0]).toList());
    corpus.addAll(MessagesTest.messages().toList());
    corpus.add(List.copyOf(corpus));
    List<ByteString> seeds = new ArrayList<>(corpus.stream().map(codec::encode).toList());
    seeds.add(Packing.pack(Extension.text(Extension.JSON, "{\"a\": [1, 2.5e3, null, \"x\"]}")));
    Logger log = Logger.getLogger("io.github.checkpointd");
    log.setLevel(Level.OFF);
    var random = new Random(Long.getLong("fuzz.seed", 1));
    int rounds = Integer.getInteger("fuzz.rounds", 10_000);
    int read = 0;
    for (int round = 0; round < rounds; round++) {
      byte[] bytes = seeds.get(random.nextInt(seeds.size())).toByteArray();
      for (int edits = 1 + random.nextInt(3); edits > 0; edits--) {
        bytes[random.nextInt(bytes.length)] =
            (byte) random.nextInt(random.nextBoolean() ? 128 : 256);
      }
      ByteString input =
          ByteString.copyFrom(
              random.nextInt(10) > 0 ? bytes : Arrays.copyOf(bytes, random.nextInt(bytes.length)));
      try {
        codec.decode(input);
      } catch (DataLossException refused) {
        continue;
      }
      Object tree = Packing.unpack(input);
      Originals originals = Originals.of("data", tree, codec);
      Object again =
          codec.toTree(
              codec.copy(Collections.singletonMap("data", codec.fromTree(tree))).get("data"));
      Packing.unpack(Packing.pack(originals == null ? again : originals.restore(again)));
      assertThat(ByteString.copyFrom(Chunks.cut(input))).isEqualTo(input);
      read++;
    }
    log.setLevel(null);
    assertThat(read).isBetween(rounds / 10, rounds * 9 / 10);
  }
}
