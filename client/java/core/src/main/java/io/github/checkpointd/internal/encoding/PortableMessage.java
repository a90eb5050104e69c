package io.github.checkpointd.internal.encoding;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/** The message shape that all runtimes share. */
final class PortableMessage {
  /** Tool arguments are text in Java. This extra keeps text that their map would not give back. */
  static final String ARGUMENT_TEXT = "argument_text";

  record ToolCall(String id, String name, String arguments) {}

  final String role;
  Object content = "";
  String id;
  String name;
  String toolCallId;
  List<?> type;
  final Map<Object, Object> extras = new LinkedHashMap<>();
  private final List<Map<?, ?>> toolCalls = new ArrayList<>();

  PortableMessage(String role) {
    this.role = role;
  }

  /** Throws ClassCastException if an entry is of the wrong kind. */
  PortableMessage(Map<?, ?> fields) {
    role = String.valueOf(fields.get("role"));
    content = Objects.requireNonNullElse(fields.get("content"), "");
    id = (String) fields.get("id");
    name = (String) fields.get("name");
    toolCallId = (String) fields.get("tool_call_id");
    type = (List<?>) fields.get("type");
    extras.putAll(map(fields.get("extras")));
    if (fields.get("tool_calls") != null) {
      ((List<?>) fields.get("tool_calls")).forEach(call -> toolCalls.add((Map<?, ?>) call));
    }
  }

  static Map<?, ?> map(Object value) {
    return value instanceof Map<?, ?> map ? map : Map.of();
  }

  TypedMap fields() {
    var fields = new TypedMap(null, null, Map.of());
    fields.put("role", role);
    fields.put("content", content);
    putIfAny(fields, "id", id);
    putIfAny(fields, "name", name);
    putIfAny(fields, "tool_calls", toolCalls);
    putIfAny(fields, "tool_call_id", toolCallId);
    putIfAny(fields, "extras", extras);
    putIfAny(fields, "type", type);
    return fields;
  }

  static void putIfAny(Map<Object, Object> fields, String key, Object value) {
    boolean empty =
        value instanceof List<?> items
            ? items.isEmpty()
            : value instanceof Map<?, ?> map && map.isEmpty();
    if (value != null && !empty) {
      fields.put(key, value);
    }
  }

  static List<Map<?, ?>> blocks(Object content) {
    if (!(content instanceof List<?> items)) {
      return List.of(textBlock((String) content));
    }
    return items.stream()
        .<Map<?, ?>>map(item -> item instanceof String text ? textBlock(text) : map(item))
        .toList();
  }

  static Map<Object, Object> textBlock(String text) {
    Map<Object, Object> block = new LinkedHashMap<>();
    block.put("type", "text");
    block.put("text", text);
    return block;
  }

  static String text(Object content) {
    if (content instanceof String text) {
      return text;
    }
    return blocks(content).stream()
        .filter(block -> "text".equals(block.get("type")))
        .map(block -> String.valueOf(block.get("text")))
        .collect(Collectors.joining());
  }

  /** A block's address, in LangChain's form or in OpenAI's, or null. */
  static String url(Map<?, ?> block) {
    Object image = block.get("image_url");
    return (String)
        (image instanceof String ? image : map(image != null ? image : block).get("url"));
  }

  void setToolCalls(List<ToolCall> calls) {
    Map<Object, Object> texts = new LinkedHashMap<>();
    for (ToolCall call : calls) {
      Map<?, ?> arguments = Json.arguments(call.arguments());
      if (!Json.write(arguments).equals(call.arguments())) {
        texts.put(String.valueOf(toolCalls.size()), call.arguments());
      }
      Map<Object, Object> fields = new LinkedHashMap<>();
      fields.put("id", call.id());
      fields.put("name", call.name());
      fields.put("args", arguments);
      toolCalls.add(fields);
    }
    putIfAny(extras, ARGUMENT_TEXT, texts);
  }

  /** The text in the extras counts only if nobody has changed the arguments since. */
  List<ToolCall> toolCalls() {
    Map<?, ?> texts = map(extras.get(ARGUMENT_TEXT));
    List<ToolCall> calls = new ArrayList<>();
    for (Map<?, ?> call : toolCalls) {
      String index = String.valueOf(calls.size());
      String arguments = Json.write(map(call.get("args")));
      if (texts.containsKey(index)
          && Json.write(Json.arguments((String) texts.get(index))).equals(arguments)) {
        arguments = (String) texts.get(index);
      }
      calls.add(new ToolCall((String) call.get("id"), (String) call.get("name"), arguments));
    }
    return calls;
  }
}
