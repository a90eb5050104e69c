package io.github.checkpointd.internal.encoding;

import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.ChatMessageDeserializer;
import dev.langchain4j.data.message.ChatMessageSerializer;
import dev.langchain4j.data.message.Content;
import dev.langchain4j.data.message.ImageContent;
import dev.langchain4j.data.message.SystemMessage;
import dev.langchain4j.data.message.TextContent;
import dev.langchain4j.data.message.ToolExecutionResultMessage;
import dev.langchain4j.data.message.UserMessage;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * LangChain4j's messages. They gain fields with most releases, so one that the shared shape does
 * not give back also carries the library's own JSON.
 */
final class LangChain4jMessages implements MessageAdapter {
  private static final String NATIVE = "langchain4j";
  private static final List<Class<?>> CLASSES =
      List.of(
          SystemMessage.class,
          UserMessage.class,
          AiMessage.class,
          ToolExecutionResultMessage.class);

  @Override
  public Class<?> baseClass(Object value) {
    if (value instanceof ChatMessage) {
      for (Class<?> type : CLASSES) {
        if (type.isInstance(value)) {
          return type;
        }
      }
    }
    return null;
  }

  @Override
  public List<PortableMessage> split(Object value) {
    PortableMessage result = shared(value);
    if (!value.equals(fromShared(result))) {
      result.extras.put(NATIVE, ChatMessageSerializer.messageToJson((ChatMessage) value));
    }
    return List.of(result);
  }

  @Override
  public Object build(PortableMessage message) {
    Object json = message.extras.get(NATIVE);
    ChatMessage plain = fromShared(message);
    if (json != null) {
      ChatMessage exact = ChatMessageDeserializer.messageFromJson((String) json);
      // Otherwise another runtime has edited the message since.
      if (fromShared(shared(exact)).equals(plain)) {
        return exact;
      }
    }
    return plain;
  }

  private static PortableMessage shared(Object value) {
    PortableMessage result;
    if (value instanceof SystemMessage system) {
      result = new PortableMessage("system");
      result.content = system.text();
    } else if (value instanceof UserMessage user) {
      result = new PortableMessage("user");
      result.name = user.name();
      result.content = user.hasSingleText() ? user.singleText() : blocks(user.contents());
    } else if (value instanceof AiMessage ai) {
      result = new PortableMessage("assistant");
      result.content = Objects.requireNonNullElse(ai.text(), "");
      result.setToolCalls(
          ai.toolExecutionRequests().stream()
              .map(call -> new PortableMessage.ToolCall(call.id(), call.name(), call.arguments()))
              .toList());
    } else {
      var tool = (ToolExecutionResultMessage) value;
      result = new PortableMessage("tool");
      result.name = tool.toolName();
      result.toolCallId = tool.id();
      try {
        result.content = tool.text();
      } catch (IllegalStateException severalContents) {
        // Only releases that have contents() throw.
        result.content = blocks(tool.contents());
      }
    }
    return result;
  }

  private static List<Object> blocks(List<Content> contents) {
    List<Object> blocks = new ArrayList<>();
    for (Content content : contents) {
      if (content instanceof TextContent text) {
        blocks.add(PortableMessage.textBlock(text.text()));
      } else if (content instanceof ImageContent picture) {
        var image = picture.image();
        Map<Object, Object> block = new LinkedHashMap<>(Map.of("type", "image"));
        PortableMessage.putIfAny(block, "url", Objects.toString(image.url(), null));
        PortableMessage.putIfAny(block, "base64", image.base64Data());
        PortableMessage.putIfAny(block, "mime_type", image.mimeType());
        blocks.add(block);
      }
    }
    return blocks;
  }

  private static ChatMessage fromShared(PortableMessage message) {
    String text = PortableMessage.text(message.content);
    return switch (message.role) {
      case "system" -> new SystemMessage(notBlank(text));
      case "user" -> {
        List<Content> contents = contents(message.content);
        yield message.name == null
            ? new UserMessage(contents)
            : new UserMessage(message.name, contents);
      }
      case "assistant" -> {
        List<ToolExecutionRequest> calls = new ArrayList<>();
        for (var call : message.toolCalls()) {
          var request = ToolExecutionRequest.builder().id(call.id()).name(call.name());
          calls.add(request.arguments(call.arguments()).build());
        }
        yield AiMessage.builder()
            .text(text.isEmpty() && !calls.isEmpty() ? null : text)
            .toolExecutionRequests(calls)
            .build();
      }
      case "tool" -> new ToolExecutionResultMessage(message.toolCallId, message.name, text);
      default -> null;
    };
  }

  private static List<Content> contents(Object content) {
    if (content instanceof String text) {
      return List.of(new TextContent(notBlank(text)));
    }
    List<Content> contents = new ArrayList<>();
    for (Map<?, ?> block : PortableMessage.blocks(content)) {
      String type = String.valueOf(block.get("type"));
      if (type.equals("text") && block.get("text") instanceof String text && !text.isBlank()) {
        contents.add(new TextContent(text));
      } else if (type.equals("image") && block.get("base64") instanceof String data) {
        contents.add(new ImageContent(data, Objects.toString(block.get("mime_type"), "image/*")));
      } else if (type.startsWith("image") && PortableMessage.url(block) != null) {
        contents.add(new ImageContent(PortableMessage.url(block)));
      }
    }
    return contents.isEmpty() ? List.of(new TextContent(notBlank(""))) : contents;
  }

  /** LangChain4j refuses blank text, which the other runtimes allow. */
  private static String notBlank(String text) {
    return text.isBlank() ? "(no text)" : text;
  }
}
