package io.github.checkpointd.internal.encoding;

import static io.github.checkpointd.internal.encoding.PortableMessage.map;
import static io.github.checkpointd.internal.encoding.PortableMessage.putIfAny;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.springframework.ai.chat.messages.AbstractMessage;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.SystemMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage.ToolResponse;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.metadata.PromptMetadata;
import org.springframework.ai.chat.metadata.PromptMetadata.PromptFilterMetadata;
import org.springframework.ai.content.Media;
import org.springframework.ai.content.MediaContent;
import org.springframework.util.MimeType;

/** Spring AI's messages. What they have no field for is kept in their metadata. */
final class SpringAiMessages implements MessageAdapter {
  private static final String KEPT = "checkpointd";
  private static final String METADATA = "metadata";
  private static final String NO_CONTENT = "no_content";
  private static final String CALL_TYPES = "tool_call_types";
  private static final String NO_RESPONSES = "no_responses";
  private static final String FUNCTION = "function";
  private static final String SHADOWED = "shadowed";
  private static final Map<Class<?>, String> ROLES =
      Map.of(
          SystemMessage.class, "system",
          UserMessage.class, "user",
          AssistantMessage.class, "assistant",
          ToolResponseMessage.class, "tool");

  /** What is under that key. Only a read makes one: input must not pick its own id or class. */
  private static final class Kept extends LinkedHashMap<Object, Object> {
    private static final long serialVersionUID = 1;

    boolean disowned;
  }

  @Override
  public Class<?> baseClass(Object value) {
    if (value instanceof AssistantMessage) {
      return AssistantMessage.class;
    } else if (value instanceof UserMessage) {
      return UserMessage.class;
    } else if (value instanceof ToolResponseMessage) {
      return ToolResponseMessage.class;
    }
    return value instanceof SystemMessage ? SystemMessage.class : null;
  }

  /** Every ChatResponse holds a PromptMetadata, which is a lambda. */
  @Override
  public List<Substitute<?>> substitutes() {
    return List.of(
        new Substitute<>(
            PromptMetadata.class, SpringAiMessages::filters, SpringAiMessages::promptMetadata));
  }

  private static Object filters(PromptMetadata metadata) {
    List<Object> filters = new ArrayList<>();
    for (PromptFilterMetadata filter : metadata) {
      Object content = filter.getContentFilterMetadata();
      filters.add(Arrays.asList(filter.getPromptIndex(), content));
    }
    return filters;
  }

  private static PromptMetadata promptMetadata(Object filters) {
    return PromptMetadata.of(
        ((List<?>) filters)
            .stream()
                .map(pair -> (List<?>) pair)
                .map(pair -> PromptFilterMetadata.from((Integer) pair.get(0), pair.get(1)))
                .toList());
  }

  @Override
  public boolean disown(Object value) {
    if (value instanceof Message message && message.getMetadata().get(KEPT) instanceof Kept kept) {
      kept.disowned = true;
      return true;
    }
    return false;
  }

  @Override
  public List<PortableMessage> split(Object value) {
    if (value instanceof ToolResponseMessage tool && !tool.getResponses().isEmpty()) {
      List<PortableMessage> parts = new ArrayList<>();
      for (ToolResponse response : tool.getResponses()) {
        PortableMessage part = common(tool, response.responseData(), parts.isEmpty());
        part.name = response.name();
        part.toolCallId = response.id();
        parts.add(part);
      }
      return parts;
    }
    Message message = (Message) value;
    PortableMessage result = common(message, message.getText(), true);
    if (value instanceof AssistantMessage assistant) {
      var calls = assistant.getToolCalls();
      result.setToolCalls(
          calls.stream()
              .map(call -> new PortableMessage.ToolCall(call.id(), call.name(), call.arguments()))
              .toList());
      if (calls.stream().anyMatch(call -> !FUNCTION.equals(call.type()))) {
        result.extras.put(CALL_TYPES, calls.stream().map(AssistantMessage.ToolCall::type).toList());
      }
    } else if (value instanceof ToolResponseMessage) {
      result.toolCallId = "";
      result.extras.put(NO_RESPONSES, true);
    }
    return List.of(result);
  }

  private PortableMessage common(Message message, String text, boolean withMetadata) {
    var result = new PortableMessage(ROLES.get(baseClass(message)));
    Map<Object, Object> metadata =
        new LinkedHashMap<>(withMetadata ? message.getMetadata() : Map.of());
    metadata.remove(AbstractMessage.MESSAGE_TYPE);
    Map<?, ?> kept = Map.of();
    if (metadata.get(KEPT) instanceof Kept read && !read.disowned) {
      kept = read;
      metadata.compute(KEPT, (key, ours) -> read.get(SHADOWED));
    }
    result.id = (String) kept.get("id");
    result.name = (String) kept.get("name");
    result.type = (List<?>) kept.get("type");
    result.extras.putAll(map(kept.get("extras")));
    putIfAny(result.extras, METADATA, metadata);
    if (text == null) {
      result.extras.put(NO_CONTENT, true);
    }
    result.content =
        content(
            Objects.requireNonNullElse(text, ""),
            message instanceof MediaContent holder ? holder.getMedia() : List.of());
    Object blocks = kept.get("content");
    if (blocks != null
        && content(PortableMessage.text(blocks), media(blocks)).equals(result.content)) {
      result.content = blocks;
    }
    return result;
  }

  private static Object content(String text, List<Media> media) {
    if (media.isEmpty()) {
      return text;
    }
    List<Object> blocks = new ArrayList<>(List.of(PortableMessage.textBlock(text)));
    for (Media item : media) {
      String kind = item.getMimeType().getType();
      Map<Object, Object> block = new LinkedHashMap<>();
      block.put("type", List.of("image", "audio", "video").contains(kind) ? kind : "file");
      if (item.getData() instanceof byte[] bytes) {
        block.put("base64", Base64.getEncoder().encodeToString(bytes));
      } else {
        block.put("url", item.getData().toString());
      }
      block.put("mime_type", item.getMimeType().toString());
      putIfAny(block, "id", item.getId());
      block.put("extras", Map.of("name", item.getName()));
      blocks.add(block);
    }
    return blocks;
  }

  private static List<Media> media(Object content) {
    if (content instanceof String) {
      return List.of();
    }
    List<Media> media = new ArrayList<>();
    for (Map<?, ?> block : PortableMessage.blocks(content)) {
      Object data =
          block.get("base64") instanceof String base64
              ? Base64.getDecoder().decode(base64)
              : PortableMessage.url(block);
      if (data != null) {
        String unknown = String.valueOf(block.get("type")).startsWith("image") ? "image/*" : "*/*";
        Object name = map(block.get("extras")).get("name");
        media.add(
            Media.builder()
                .mimeType(
                    MimeType.valueOf(
                        block.get("mime_type") instanceof String mime ? mime : unknown))
                .data(data)
                .id((String) block.get("id"))
                .name(name instanceof String text ? text : "media-" + media.size())
                .build());
      }
    }
    return media;
  }

  @Override
  public Object build(PortableMessage message) {
    String text = PortableMessage.text(message.content);
    boolean hasMedia = message.role.equals("user") || message.role.equals("assistant");
    List<Media> media = hasMedia ? media(message.content) : List.of();
    List<AssistantMessage.ToolCall> calls = toolCalls(message);
    boolean noResponses = message.extras.remove(NO_RESPONSES) != null;
    boolean noContent = message.extras.remove(NO_CONTENT) != null && text.isEmpty();
    Map<String, Object> metadata = new LinkedHashMap<>();
    map(message.extras.remove(METADATA)).forEach((key, item) -> metadata.put((String) key, item));

    var kept = new Kept();
    putIfAny(kept, "id", message.id);
    putIfAny(kept, "name", message.role.equals("tool") ? null : message.name);
    putIfAny(kept, "type", message.type);
    putIfAny(kept, "extras", message.extras);
    if (!content(text, media).equals(message.content)) {
      kept.put("content", message.content);
    }
    if (!kept.isEmpty()) {
      // The message's own metadata may use the key too.
      kept.compute(SHADOWED, (key, none) -> metadata.get(KEPT));
      metadata.put(KEPT, kept);
    }
    return switch (message.role) {
      case "system" -> SystemMessage.builder().text(text).metadata(metadata).build();
      case "user" -> UserMessage.builder().text(text).media(media).metadata(metadata).build();
      case "assistant" ->
          AssistantMessage.builder()
              .content(noContent ? null : text)
              .media(media)
              .toolCalls(calls)
              .properties(metadata)
              .build();
      case "tool" -> {
        var response = new ToolResponse(message.toolCallId, message.name, noContent ? null : text);
        yield tool(noResponses ? List.of() : List.of(response), metadata);
      }
      default -> null;
    };
  }

  private static List<AssistantMessage.ToolCall> toolCalls(PortableMessage message) {
    List<?> types = message.extras.remove(CALL_TYPES) instanceof List<?> list ? list : List.of();
    List<AssistantMessage.ToolCall> calls = new ArrayList<>();
    for (PortableMessage.ToolCall call : message.toolCalls()) {
      String type = calls.size() < types.size() ? (String) types.get(calls.size()) : FUNCTION;
      calls.add(new AssistantMessage.ToolCall(call.id(), type, call.name(), call.arguments()));
    }
    message.extras.remove(PortableMessage.ARGUMENT_TEXT);
    return calls;
  }

  private static Object tool(List<ToolResponse> responses, Map<String, Object> metadata) {
    return ToolResponseMessage.builder().responses(responses).metadata(metadata).build();
  }

  @Override
  public Object join(Object first, Object second) {
    if (first instanceof ToolResponseMessage a && second instanceof ToolResponseMessage b) {
      return tool(
          Stream.concat(a.getResponses().stream(), b.getResponses().stream()).toList(),
          a.getMetadata());
    }
    return null;
  }
}
