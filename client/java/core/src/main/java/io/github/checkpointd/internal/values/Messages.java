package io.github.checkpointd.internal.values;

import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.MessageLibrary;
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

  private final Map<MessageLibrary, MessageForm> forms = new EnumMap<>(MessageLibrary.class);
  private final List<MessageForm> present;
  private final MessageLibrary preferred;
  private final AllowedTypes allowed;

  Messages(MessageLibrary library, AllowedTypes allowed) {
    if (isOnClassPath("org.springframework.ai.chat.messages.Message")) {
      forms.put(MessageLibrary.SPRING_AI, new SpringAiMessages());
    }
    if (isOnClassPath("dev.langchain4j.data.message.ChatMessage")) {
      forms.put(MessageLibrary.LANGCHAIN4J, new LangChain4jMessages());
    }
    if (library != null && !forms.containsKey(library)) {
      throw new InvalidArgumentException(library + " is not on the class path. Add its jar.");
    }
    this.preferred = library != null ? library : forms.keySet().stream().findFirst().orElse(null);
    this.present = List.copyOf(forms.values());
    this.allowed = allowed;
  }

  private static boolean isOnClassPath(String name) {
    return Messages.class.getClassLoader().getResource(name.replace('.', '/') + ".class") != null;
  }

  boolean has(Object value) {
    for (MessageForm form : present) {
      if (form.baseClass(value) != null) {
        return true;
      }
    }
    return false;
  }

  /** As {@link MessageForm#disown}. */
  boolean disown(Object value) {
    return present.stream().anyMatch(form -> form.disown(value));
  }

  /** Null if the value is no message. */
  List<TypedMap> split(Object value) {
    for (var form : forms.entrySet()) {
      Class<?> base = form.getValue().baseClass(value);
      if (base == null) {
        continue;
      }
      List<TypedMap> parts = new ArrayList<>();
      for (PortableMessage part : form.getValue().split(value)) {
        if (!parts.isEmpty()) {
          part.extras.put(CONTINUES, true);
        }
        if (value.getClass() != base) {
          part.type = List.of(Ext.JAVA, form.getKey() + " " + value.getClass().getName());
          PortableMessage.putIfAny(part.extras, OWN_FIELDS, ownFields(value, base));
        } else if (form.getKey() != preferred) {
          part.type = List.of(Ext.JAVA, form.getKey().name());
        }
        parts.add(part.fields());
      }
      return parts;
    }
    return null;
  }

  private static Map<String, Object> ownFields(Object message, Class<?> base) {
    try {
      return Records.fieldsOf(message, base);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  /** Adds a message to a list, or to its last message if the two were one. */
  void append(List<Object> items, Map<?, ?> fields) {
    int last = items.size() - 1;
    boolean continues = PortableMessage.map(fields.get("extras")).containsKey(CONTINUES);
    Object message = build(fields, last >= 0 && continues ? items.get(last) : null);
    if (message instanceof Joined joined) {
      items.set(last, joined.message());
    } else {
      items.add(message);
    }
  }

  private record Joined(Object message) {}

  /** A message that no library here has a class for stays the map of its fields. */
  Object build(Map<?, ?> fields) {
    return build(fields, null);
  }

  private Object build(Map<?, ?> fields, Object previous) {
    try {
      var message = new PortableMessage(fields);
      message.extras.remove(CONTINUES);
      MessageForm form = forms.get(preferred);
      Class<?> subclass = null;
      Object own = null;
      if (message.type != null && message.type.get(0).equals(Ext.JAVA)) {
        String[] names = ((String) message.type.get(1)).split(" ", 2);
        MessageForm named = forms.get(MessageLibrary.valueOf(names[0]));
        subclass = named != null && names.length == 2 ? find(names[1]) : null;
        form = named != null ? named : form;
        // A type that cannot be honoured stays, with its fields, to be written again.
        if (named != null && (names.length == 1 || subclass != null)) {
          message.type = null;
          own = message.extras.remove(OWN_FIELDS);
        }
      }
      Object built = form == null ? null : form.build(message);
      if (built != null) {
        Object joined = previous == null ? null : form.join(previous, built);
        Object whole = joined != null ? joined : built;
        if (subclass != null) {
          whole =
              Records.extend(
                  whole, subclass.asSubclass(whole.getClass()), PortableMessage.map(own));
        }
        return joined != null ? new Joined(whole) : whole;
      }
    } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
      Codec.cannotBuild("message", e);
    }
    return new TypedMap(null, null, fields);
  }

  private Class<?> find(String name) {
    try {
      return allowed.load(name);
    } catch (ClassNotFoundException e) {
      Codec.cannotBuild(name, e);
      return null;
    }
  }
}
