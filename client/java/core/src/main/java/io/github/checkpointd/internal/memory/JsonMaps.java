package io.github.checkpointd.internal.memory;

import io.github.checkpointd.DataLossException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.encoding.Json;
import java.math.BigInteger;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Values and filters as JSON text. What would come back as something else is refused. */
final class JsonMaps {
  private static final int MAX_DEPTH = 200;
  private static final Set<Class<?>> EXACT =
      Set.of(
          String.class,
          Boolean.class,
          Byte.class,
          Short.class,
          Integer.class,
          Long.class,
          BigInteger.class);

  private JsonMaps() {}

  static String write(String name, Map<String, ?> map) {
    if (map == null) {
      throw new InvalidArgumentException("The %s is null, and must be a Map.".formatted(name));
    }
    check(name, "", map, 0);
    return Json.write(map);
  }

  @SuppressWarnings("unchecked")
  static Map<String, Object> read(String text) {
    if (Json.objectOrText(text) instanceof Map<?, ?> map) {
      return (Map<String, Object>) map;
    }
    throw new DataLossException("The value of an item cannot be read as a JSON map.");
  }

  private static void check(String name, String field, Object value, int depth) {
    if (depth > MAX_DEPTH) {
      throw refusal(name, field, "itself, or over %d levels".formatted(MAX_DEPTH));
    } else if (value instanceof Map<?, ?> map) {
      map.forEach(
          (key, item) -> {
            if (!(key instanceof String inner)) {
              throw refusal(name, field, "a key that is not a String");
            }
            check(name, inner, item, depth + 1);
          });
    } else if (value instanceof List<?> items) {
      items.forEach(item -> check(name, field, item, depth + 1));
    } else if (value instanceof Double || value instanceof Float) {
      if (!Double.isFinite(((Number) value).doubleValue())) {
        throw refusal(name, field, value.toString());
      }
    } else if (value != null && !EXACT.contains(value.getClass())) {
      throw refusal(name, field, "a " + value.getClass().getName());
    }
  }

  private static InvalidArgumentException refusal(String name, String field, String what) {
    return new InvalidArgumentException(
        "The %s is not JSON: %s holds %s. Use maps, lists, text, integers, finite doubles, booleans and null."
            .formatted(name, field.isEmpty() ? "it" : Warnings.quote(field), what));
  }
}
