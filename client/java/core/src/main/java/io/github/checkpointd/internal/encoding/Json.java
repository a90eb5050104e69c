package io.github.checkpointd.internal.encoding;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** JSON text: the JSON extension, and the arguments of tool calls. */
public final class Json {
  private static final ObjectMapper MAPPER =
      new ObjectMapper().enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);

  static {
    // The server bounds a value's size; Jackson's own bounds on its parts are lower.
    var factory = MAPPER.getFactory();
    factory.setStreamReadConstraints(
        factory
            .streamReadConstraints()
            .rebuild()
            .maxStringLength(Integer.MAX_VALUE)
            .maxNameLength(Integer.MAX_VALUE)
            .build());
  }

  private Json() {}

  /** The tree of JSON text that stands at a depth. */
  public static Object parse(String text, int depth) {
    try {
      return tree(MAPPER.readTree(text), depth);
    } catch (JsonProcessingException | NumberFormatException e) {
      throw Packing.damaged("its JSON is malformed");
    }
  }

  private static Object tree(JsonNode node, int depth) {
    if (node.isObject()) {
      int inner = Packing.deeper(depth);
      Map<Object, Object> entries = new LinkedHashMap<>();
      node.fieldNames().forEachRemaining(key -> entries.put(key, tree(node.get(key), inner)));
      return entries;
    }
    if (node.isArray()) {
      int inner = Packing.deeper(depth);
      List<Object> items = new ArrayList<>();
      node.forEach(item -> items.add(tree(item, inner)));
      return items;
    }
    if (node.isIntegralNumber()) {
      BigInteger number = node.bigIntegerValue();
      return node.canConvertToLong() ? Packing.narrow(number) : Scalars.toTree(number);
    }
    if (node.isMissingNode()) {
      throw Packing.damaged("its JSON is empty");
    }
    if (node.isNumber()) {
      return node.doubleValue();
    }
    return node.isBoolean() ? (Object) node.booleanValue() : node.textValue();
  }

  /** Models do send arguments that are no JSON object. Those read as none. */
  static Map<?, ?> arguments(String text) {
    return objectOrText(text) instanceof Map<?, ?> map ? map : Map.of();
  }

  /** The map of a JSON object. Any other text stays as it is. */
  public static Object objectOrText(String text) {
    try {
      return text != null && MAPPER.readValue(text, Object.class) instanceof Map<?, ?> map
          ? map
          : text;
    } catch (JsonProcessingException e) {
      return text;
    }
  }

  public static String write(Object value) {
    try {
      return MAPPER.writeValueAsString(value);
    } catch (JsonProcessingException e) {
      throw new IllegalArgumentException("The arguments of a tool call are not JSON", e);
    }
  }
}
