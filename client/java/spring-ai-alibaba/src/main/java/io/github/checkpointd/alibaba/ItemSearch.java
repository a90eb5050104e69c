package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.store.StoreSearchRequest;
import io.github.checkpointd.internal.memory.Memory.Item;
import java.math.BigDecimal;
import java.util.Comparator;
import java.util.Locale;
import java.util.stream.Stream;

/** The parts of the runtime's search that the server does not have: a substring, and an order. */
final class ItemSearch {
  // The runtime's own order throws between an Integer and a Double, which JSON freely mixes.
  private static final Comparator<Object> VALUES =
      Comparator.nullsFirst(
          Comparator.comparing(ItemSearch::number, Comparator.nullsLast(BigDecimal::compareTo))
              .thenComparing(value -> value instanceof Number ? "" : value.toString()));

  private ItemSearch() {}

  static Stream<Item> apply(StoreSearchRequest request, Stream<Item> items) {
    String query = request.getQuery();
    Stream<Item> found =
        query == null || query.isBlank()
            ? items
            : items.filter(item -> has(item.key(), query) || has(item.value(), query));
    return request.getSortFields().stream()
        .map(ItemSearch::by)
        .reduce(Comparator::thenComparing)
        .map(order -> found.sorted(request.isAscending() ? order : order.reversed()))
        .orElse(found);
  }

  private static boolean has(Object value, String query) {
    return value.toString().toLowerCase(Locale.ROOT).contains(query.toLowerCase(Locale.ROOT));
  }

  private static Comparator<Item> by(String field) {
    return switch (field) {
      case "createdAt" -> Comparator.comparing(Item::createdAt);
      case "updatedAt" -> Comparator.comparing(Item::updatedAt);
      case "key" -> Comparator.comparing(Item::key);
      case "namespace" -> Comparator.comparing(item -> String.join("/", item.namespace()));
      default -> Comparator.comparing(item -> item.value().get(field), VALUES);
    };
  }

  private static BigDecimal number(Object value) {
    return value instanceof Number ? new BigDecimal(value.toString()) : null;
  }
}
