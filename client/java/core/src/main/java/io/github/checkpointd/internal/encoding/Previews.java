package io.github.checkpointd.internal.encoding;

import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** The text that stands for a state in its thread's row: that of the last message, cut short. */
public final class Previews {
  private static final String MESSAGES = "messages";
  private static final int CHARACTERS = 120;
  // A message that only calls a tool has no text, so an earlier one stands in.
  private static final int LOOK_BACK = 10;

  private Previews() {}

  /** It looks under "messages", and else at the first list of messages. There may be none. */
  public static Optional<String> of(Map<String, Object> trees) {
    boolean isNamed = trees.containsKey(MESSAGES);
    Collection<Object> places =
        isNamed ? Collections.singleton(trees.get(MESSAGES)) : trees.values();
    for (Object tree : places) {
      if (unwrap(tree) instanceof List<?> items
          && (items.isEmpty() ? isNamed : text(items.get(items.size() - 1)) != null)) {
        return Optional.of(lastText(items));
      }
    }
    return Optional.empty();
  }

  private static String lastText(List<?> messages) {
    for (int at = messages.size() - 1; at >= Math.max(0, messages.size() - LOOK_BACK); at--) {
      String text = text(messages.get(at));
      if (text != null && !text.isEmpty()) {
        int[] start = text.codePoints().limit(CHARACTERS).toArray();
        // The way through UTF-8 replaces half a surrogate pair, which no request may hold.
        byte[] bytes = new String(start, 0, start.length).getBytes(StandardCharsets.UTF_8);
        return new String(bytes, StandardCharsets.UTF_8);
      }
    }
    return "";
  }

  /** Null means that it is no message. */
  private static String text(Object tree) {
    if (!(unwrap(tree) instanceof Map<?, ?> fields
        && fields.containsKey("role")
        && fields.containsKey("content"))) {
      return null;
    }
    Object content = fields.get("content");
    return content instanceof String || content instanceof List
        ? PortableMessage.text(content).stripLeading()
        : "";
  }

  private static Object unwrap(Object tree) {
    if (!(tree instanceof Extension extension)) {
      return tree;
    }
    return switch (extension.code()) {
      case Extension.MESSAGE -> extension.body();
      case Extension.RECORD -> unwrap(extension.value());
      default -> tree;
    };
  }
}
