package io.github.checkpointd.internal.encoding;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.common.collect.ImmutableList;
import io.github.checkpointd.Client;
import io.github.checkpointd.testing.Logs;
import io.github.checkpointd.testing.Server;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.DayOfWeek;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.UUID;
import java.util.Vector;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Records, enums, generics and collections, nested in any way and used as keys. */
class GeneratedValuesTest {
  enum Fee {
    NONE,
    FLAT {
      @Override
      public String toString() {
        return "a constant with a class of its own";
      }
    }
  }

  record Pair<A, B>(A left, B right) {}

  record Ledger<T extends Number>(Map<Fee, List<T>> amounts, Collection<?> notes) {}

  static final class Cart extends ArrayList<Object> {
    private String owner;
  }

  private final Random random = new Random(Long.getLong("fuzz.seed", 1));

  @SafeVarargs
  private Object oneOf(Supplier<Object>... choices) {
    return choices[random.nextInt(choices.length)].get();
  }

  private String text() {
    return List.of("", "a", "B", "é\0😀", "@class", "7").get(random.nextInt(6));
  }

  private Object scalar() {
    return oneOf(
        random::nextBoolean,
        random::nextInt,
        random::nextLong,
        random::nextFloat,
        random::nextDouble,
        this::text,
        () -> (long) random.nextInt(3),
        () -> random.nextInt(3),
        () -> (short) random.nextInt(),
        () -> (byte) random.nextInt(),
        () -> (char) random.nextInt(0x800),
        () -> List.of(Double.NaN, -0.0, Float.NEGATIVE_INFINITY).get(random.nextInt(3)),
        () -> new BigInteger(1 + random.nextInt(100), random).negate(),
        () -> BigDecimal.valueOf(random.nextLong(), random.nextInt(-5, 20)),
        () -> new UUID(random.nextLong(), random.nextLong()),
        () -> LocalDate.ofEpochDay(random.nextInt(-800_000, 4_000_000)),
        () -> Instant.ofEpochSecond(random.nextInt(), random.nextInt(1_000_000_000)),
        () -> Duration.ofNanos(random.nextLong()),
        () -> Fee.values()[random.nextInt(2)]);
  }

  private <T> List<T> some(Supplier<T> item) {
    return Stream.generate(item).limit(random.nextInt(4)).toList();
  }

  private <K> Map<K, Object> filled(Map<K, Object> map, Supplier<K> key, int depth) {
    some(key).forEach(one -> map.put(one, value(depth)));
    return map;
  }

  private <T> Collection<T> filled(Collection<T> collection, Supplier<T> item) {
    collection.addAll(some(item));
    return collection;
  }

  private Object value(int depth) {
    if (depth == 0 || random.nextInt(5) == 0) {
      return scalar();
    }
    Supplier<Object> item = () -> value(depth - 1);
    Supplier<Object> itemOrNull = () -> random.nextInt(4) == 0 ? null : item.get();
    Supplier<DayOfWeek> day = () -> DayOfWeek.of(1 + random.nextInt(7));
    return oneOf(
        () -> new ArrayList<>(some(itemOrNull)),
        () -> new LinkedList<>(some(itemOrNull)),
        () -> new Vector<>(some(item)),
        () -> new ArrayDeque<>(some(item)),
        () -> new CopyOnWriteArrayList<>(some(item)),
        () -> new LinkedHashSet<>(some(itemOrNull)),
        () -> ImmutableList.copyOf(some(item)),
        () -> filled(new TreeSet<>(Comparator.<String>reverseOrder()), this::text),
        () -> filled(EnumSet.noneOf(DayOfWeek.class), day),
        () -> filled(new LinkedHashMap<>(), itemOrNull, depth - 1),
        () -> filled(new TreeMap<>(String.CASE_INSENSITIVE_ORDER), this::text, depth - 1),
        () -> filled(new ConcurrentSkipListMap<Long, Object>(), random::nextLong, depth - 1),
        () -> filled(new EnumMap<>(DayOfWeek.class), day, depth - 1),
        () -> Optional.ofNullable(itemOrNull.get()),
        () -> some(itemOrNull).toArray(),
        () -> some(this::text).toArray(String[]::new),
        () -> new Pair<>(itemOrNull.get(), itemOrNull.get()),
        () -> {
          Map<Fee, List<Long>> amounts = new EnumMap<>(Fee.class);
          amounts.put(Fee.FLAT, new ArrayList<>(some(() -> (long) random.nextInt(9))));
          return new Ledger<>(amounts, new LinkedList<>(some(item)));
        },
        () -> {
          var cart = new Cart();
          cart.owner = text();
          return filled(cart, item);
        });
  }

  /** Spells out a value with the class of each part, since equals ignores most classes. */
  private static Object spelled(Object value) {
    if (value == null) {
      return "null";
    }
    Stream<?> parts;
    if (value instanceof Map<?, ?> map) {
      parts = map.entrySet().stream().flatMap(entry -> Stream.of(entry.getKey(), entry.getValue()));
    } else if (value instanceof Collection<?> items) {
      parts = items.stream();
    } else if (value instanceof Object[] items) {
      parts = Arrays.stream(items);
    } else if (value instanceof Optional<?> optional) {
      parts = optional.stream();
    } else if (value instanceof Pair<?, ?> pair) {
      parts = Stream.of(pair.left, pair.right);
    } else if (value instanceof Ledger<?> ledger) {
      parts = Stream.of(ledger.amounts, ledger.notes);
    } else {
      return value.getClass().getName() + " " + value;
    }
    Class<?> type = value instanceof ImmutableList ? ImmutableList.class : value.getClass();
    return Arrays.asList(type, setting(value), parts.map(GeneratedValuesTest::spelled).toList());
  }

  private static Object setting(Object container) {
    if (container instanceof SortedMap<?, ?> map) {
      return map.comparator();
    } else if (container instanceof SortedSet<?> set) {
      return set.comparator();
    }
    return container instanceof Cart cart ? cart.owner : null;
  }

  @Test
  void aValueComesBackEqualAndWithTheClassOfEachPart() {
    try (var logs = new Logs();
        Client writer = Client.connect(Server.shared().address());
        Client reader = Client.connect(Server.shared().address())) {
      for (int round = 0; round < 20; round++) {
        String threadId = Server.newThreadId();
        Map<String, Object> state = new LinkedHashMap<>();
        for (int key = 0; key < 100; key++) {
          state.put("key " + key, value(4));
        }
        writer.put(threadId, state);
        Map<String, Object> read = reader.get(threadId).orElseThrow().values();
        state.forEach((key, value) -> assertThat(spelled(read.get(key))).isEqualTo(spelled(value)));
      }
      assertThat(logs.lines).isEmpty();
    }
  }

  @Test
  void aContainerWhoseClassCannotBeBuiltReadsAsAPlainOneWithOneWarning() {
    var byLength = new TreeSet<String>((one, other) -> other.length() - one.length());
    byLength.addAll(List.of("a", "bb"));
    String threadId = Server.newThreadId();
    try (var logs = new Logs();
        Client client = Client.connect(Server.shared().address())) {
      client.put(threadId, Map.of("words", byLength));
      client.put(threadId, Map.of("words", byLength));
      assertThat(spelled(client.get(threadId).orElseThrow().values().get("words")))
          .isEqualTo(spelled(new LinkedHashSet<>(List.of("bb", "a"))));
      assertThat(logs.lines).singleElement().asString().contains("TreeSet", "\"words\"");
    }
  }
}
