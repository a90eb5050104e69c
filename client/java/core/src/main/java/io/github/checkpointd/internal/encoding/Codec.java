package io.github.checkpointd.internal.encoding;

import com.google.protobuf.ByteString;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.MessageLibrary;
import io.github.checkpointd.Opaque;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.lang.reflect.Array;
import java.lang.reflect.InaccessibleObjectException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/** Objects to trees and back. Each read builds fresh objects. */
public final class Codec {
  private static final System.Logger LOG = System.getLogger("io.github.checkpointd");
  private static final String SERIALIZED = "serializable";

  private final AllowedTypes allowed;
  private final Messages messages;

  /** With a null library, messages are built by whichever is on the class path. */
  public Codec(List<String> allowedTypes, MessageLibrary library) {
    allowed = new AllowedTypes(List.copyOf(allowedTypes));
    messages = new Messages(library, allowed);
  }

  public ByteString encode(Object value) {
    return Packing.pack(toTree(value));
  }

  public Object decode(ByteString data) {
    return fromTree(Packing.unpack(data));
  }

  /** For the values that are maps with text keys: state and metadata. */
  public Map<String, Object> fromTrees(Map<?, ?> trees) {
    Map<String, Object> values = new LinkedHashMap<>();
    trees.forEach((key, tree) -> values.put(String.valueOf(key), fromTree(tree)));
    return values;
  }

  /** As decode after encode, but messages are shared: they do not change, and a chat has many. */
  public Object copy(Object value) {
    return copy(value, 0);
  }

  private Object copy(Object value, int depth) {
    if (depth > Packing.MAX_DEPTH) {
      throw Packing.tooDeep();
    }
    // First, because a test for a class is far quicker than one for an interface that fails.
    if (value instanceof String || messages.has(value)) {
      return value;
    }
    if (value instanceof List<?> items) {
      List<Object> copies = new ArrayList<>(items.size());
      items.forEach(item -> copies.add(copy(item, depth + 1)));
      return copies;
    }
    if (value instanceof Map<?, ?> map && !(value instanceof TypedMap)) {
      Map<Object, Object> copies = new LinkedHashMap<>();
      map.forEach((key, item) -> copies.put(key, copy(item, depth + 1)));
      return copies;
    }
    return fromTree(toTree(value));
  }

  /** As {@link MessageAdapter#disown}. */
  boolean disown(Object value) {
    return messages.disown(value);
  }

  public Object toTree(Object value) {
    return toTree(value, 0);
  }

  private Object toTree(Object value, int depth) {
    if (depth > Packing.MAX_DEPTH) {
      throw Packing.tooDeep();
    }
    if (value == null
        || value instanceof String
        || value instanceof Boolean
        || value instanceof Integer
        || value instanceof Long
        || value instanceof Double
        || value instanceof Float) {
      return value;
    } else if (value instanceof byte[] bytes) {
      return ByteString.copyFrom(bytes);
    } else if (value instanceof Opaque opaque) {
      return new Extension(opaque.code(), ByteString.copyFrom(opaque.payload()));
    } else if (value instanceof Map<?, ?> map) {
      Map<Object, Object> entries = new LinkedHashMap<>();
      map.forEach((key, item) -> entries.put(toTree(key, depth + 1), toTree(item, depth + 1)));
      return value instanceof TypedMap typed ? typed.wrap(entries) : entries;
    } else if (value instanceof Collection<?> items) {
      List<Object> trees = new ArrayList<>(items.size());
      for (Object item : items) {
        List<TypedMap> parts = messages.split(item);
        if (parts == null) {
          trees.add(toTree(item, depth + 1));
        } else {
          parts.forEach(part -> trees.add(toTree(part, depth + 1)));
        }
      }
      return value instanceof Set ? new Extension(Extension.SET, trees) : trees;
    }
    Object scalar = Scalars.toTree(value);
    if (scalar != null) {
      return scalar;
    }
    List<TypedMap> parts = messages.split(value);
    if (parts == null) {
      return objectToTree(value, depth);
    }
    return parts.size() == 1
        ? toTree(parts.get(0), depth)
        : Extension.record(Extension.JAVA, Messages.SPLIT, toTree(parts, depth + 1));
  }

  private Object objectToTree(Object value, int depth) {
    Class<?> type = value instanceof Enum<?> e ? e.getDeclaringClass() : value.getClass();
    try {
      Object fields;
      if (value instanceof Enum<?> constant) {
        fields = constant.name();
      } else if (value instanceof Optional<?> optional) {
        fields = optional.orElse(null);
      } else if (type.isArray()) {
        fields =
            IntStream.range(0, Array.getLength(value)).mapToObj(i -> Array.get(value, i)).toList();
      } else if (TypedObjects.isData(type)) {
        fields = TypedObjects.fieldsOf(value, Object.class);
      } else {
        return new Extension(
            Extension.OPAQUE,
            Packing.pack(List.of(Extension.JAVA, SERIALIZED, allowed.serialize(value))));
      }
      return Extension.record(
          Extension.JAVA,
          type.getName(),
          toTree(fields, value instanceof Optional ? depth + 1 : depth));
    } catch (IOException | ReflectiveOperationException | InaccessibleObjectException e) {
      throw new InvalidArgumentException(
          "A %s cannot be stored (%s). Use a record or a bean, or make it Serializable and name it in allowTypes."
              .formatted(type.getName(), e));
    }
  }

  public Object fromTree(Object tree) {
    if (tree instanceof String) {
      return tree;
    } else if (tree instanceof ByteString bytes) {
      return bytes.toByteArray();
    } else if (tree instanceof List<?> trees) {
      List<Object> items = new ArrayList<>(trees.size());
      for (Object item : trees) {
        if (item instanceof Extension extension && extension.code() == Extension.MESSAGE) {
          messages.append(items, (Map<?, ?>) fromTree(extension.body()));
        } else {
          items.add(fromTree(item));
        }
      }
      return items;
    } else if (tree instanceof Map<?, ?> trees) {
      Map<Object, Object> entries = new LinkedHashMap<>();
      trees.forEach((key, item) -> entries.put(fromTree(key), fromTree(item)));
      return entries;
    } else if (tree instanceof Extension extension) {
      return switch (extension.code()) {
        case Extension.SET -> new LinkedHashSet<>((List<?>) fromTree(extension.body()));
        case Extension.MESSAGE -> messages.build((Map<?, ?>) fromTree(extension.body()));
        case Extension.RECORD -> record(extension);
        case Extension.OPAQUE -> opaque(extension);
        default -> Scalars.fromExtension(extension);
      };
    }
    return tree;
  }

  private Object record(Extension extension) {
    Object value = fromTree(extension.value());
    if (extension.language().equals(Extension.JAVA)) {
      try {
        if (extension.type().equals(Messages.SPLIT) && ((List<?>) value).size() == 1) {
          return ((List<?>) value).get(0);
        }
        Object scalar = Scalars.fromRecord(extension.type(), value);
        return scalar != null ? scalar : TypedObjects.build(allowed.load(extension.type()), value);
      } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
        cannotBuild(extension.type(), e);
      }
    }
    // Anything but a plain map has a type of its own already.
    return extension.value() instanceof Map
        ? new TypedMap(extension.language(), extension.type(), (Map<?, ?>) value)
        : value;
  }

  private Object opaque(Extension extension) {
    try {
      if (Packing.unpack(extension.payload()) instanceof List<?> parts
          && parts.size() == 3
          && Extension.JAVA.equals(parts.get(0))
          && SERIALIZED.equals(parts.get(1))) {
        return allowed.deserialize((ByteString) parts.get(2));
      }
    } catch (IOException | ClassNotFoundException | RuntimeException | LinkageError e) {
      cannotBuild("serialized object", e);
    }
    return new Opaque(extension.code(), extension.payload().toByteArray());
  }

  /** The cause's text is left out, because it may quote state. */
  static void cannotBuild(String type, Throwable cause) {
    LOG.log(
        Level.WARNING,
        "A stored {0} cannot be built ({1}), so it is read without its class",
        type,
        cause.getClass().getSimpleName());
  }
}
