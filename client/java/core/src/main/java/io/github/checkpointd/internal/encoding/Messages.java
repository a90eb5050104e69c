package io.github.checkpointd.internal.encoding;

import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.MessageLibrary;
import io.github.checkpointd.internal.Warnings;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/** Picks the library and the class of each chat message. */
final class Messages {
  /** The record type of a message that splits into several, where it is not an item of a list. */
  static final String SPLIT = "split message";

  private static final String CONTINUES = "continues_message";
  private static final String OWN_FIELDS = "java_fields";

  private final Map<MessageLibrary, MessageAdapter> adapters = new EnumMap<>(MessageLibrary.class);
  private final List<MessageAdapter> present;
  private final MessageLibrary preferred;
  private final AllowedTypes allowed;
  private final Warnings warnings;

  Messages(MessageLibrary library, AllowedTypes allowed, Warnings warnings) {
    if (isOnClassPath("org.springframework.ai.chat.messages.Message")) {
      adapters.put(MessageLibrary.SPRING_AI, new SpringAiMessages());
    }
    if (isOnClassPath("dev.langchain4j.data.message.ChatMessage")) {
      adapters.put(MessageLibrary.LANGCHAIN4J, new LangChain4jMessages());
    }
    if (library != null && !adapters.containsKey(library)) {
      throw new InvalidArgumentException(library + " is not on the class path. Add its jar.");
    }
    this.preferred =
        library != null ? library : adapters.keySet().stream().findFirst().orElse(null);
    this.present = List.copyOf(adapters.values());
    this.allowed = allowed;
    this.warnings = warnings;
  }

  private static boolean isOnClassPath(String name) {
    return Messages.class.getClassLoader().getResource(name.replace('.', '/') + ".class") != null;
  }

  List<Substitute<?>> substitutes() {
    return present.stream().flatMap(adapter -> adapter.substitutes().stream()).toList();
  }

  boolean has(Object value) {
    for (MessageAdapter adapter : present) {
      if (adapter.baseClass(value) != null) {
        return true;
      }
    }
    return false;
  }

  /** As {@link MessageAdapter#disown}. */
  boolean disown(Object value) {
    return present.stream().anyMatch(adapter -> adapter.disown(value));
  }

  /** Returns null if the value is not a message. */
  List<TypedMap> split(Object value) {
    for (var adapter : adapters.entrySet()) {
      Class<?> base = adapter.getValue().baseClass(value);
      if (base == null) {
        continue;
      }
      List<TypedMap> parts = new ArrayList<>();
      for (PortableMessage part : adapter.getValue().split(value)) {
        if (!parts.isEmpty()) {
          part.extras.put(CONTINUES, true);
        }
        if (value.getClass() != base) {
          part.type = List.of(Extension.JAVA, adapter.getKey() + " " + value.getClass().getName());
          PortableMessage.putIfAny(part.extras, OWN_FIELDS, ownFields(value, base));
        } else if (adapter.getKey() != preferred) {
          part.type = List.of(Extension.JAVA, adapter.getKey().name());
        }
        parts.add(part.fields());
      }
      return parts;
    }
    return null;
  }

  private static Map<String, Object> ownFields(Object message, Class<?> base) {
    try {
      return TypedObjects.fieldsOf(message, base);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Adds a message to a list, or to its last message if the two were one. */
  void append(String place, List<Object> items, Map<?, ?> fields) {
    int last = items.size() - 1;
    boolean continues = PortableMessage.map(fields.get("extras")).containsKey(CONTINUES);
    Object message = build(place, fields, last >= 0 && continues ? items.get(last) : null);
    if (message instanceof Joined joined) {
      items.set(last, joined.message());
    } else {
      items.add(message);
    }
  }

  private record Joined(Object message) {}

  /** A message that no library here has a class for stays the map of its fields. */
  Object build(String place, Map<?, ?> fields) {
    return build(place, fields, null);
  }

  private Object build(String place, Map<?, ?> fields, Object previous) {
    try {
      var message = new PortableMessage(fields);
      message.extras.remove(CONTINUES);
      MessageAdapter adapter = adapters.get(preferred);
      Class<?> subclass = null;
      Object own = null;
      if (message.type != null && message.type.get(0).equals(Extension.JAVA)) {
        String[] names = ((String) message.type.get(1)).split(" ", 2);
        MessageAdapter named = adapters.get(MessageLibrary.valueOf(names[0]));
        subclass = named != null && names.length == 2 ? find(place, names[1]) : null;
        adapter = named != null ? named : adapter;
        // A type that cannot be honoured stays, with its fields, to be written again.
        if (named != null && (names.length == 1 || subclass != null)) {
          message.type = null;
          own = message.extras.remove(OWN_FIELDS);
        }
      }
      Object built = adapter == null ? null : adapter.build(message);
      if (built != null) {
        Object joined = previous == null ? null : adapter.join(previous, built);
        Object whole = joined != null ? joined : built;
        if (subclass != null) {
          whole =
              TypedObjects.extend(
                  whole, subclass.asSubclass(whole.getClass()), PortableMessage.map(own));
        }
        return joined != null ? new Joined(whole) : whole;
      }
    } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
      warnings.once(Codec.cannotBuild(place, "message", e));
    }
    return new TypedMap(null, null, fields);
  }

  private Class<?> find(String place, String name) {
    try {
      return allowed.load(name);
    } catch (ClassNotFoundException e) {
      warnings.once(Codec.cannotBuild(place, name, e));
      return null;
    }
  }
}
