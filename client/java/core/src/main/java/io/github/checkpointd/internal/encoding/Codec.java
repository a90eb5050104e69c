package io.github.checkpointd.internal.encoding;

import com.google.protobuf.ByteString;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.MessageLibrary;
import io.github.checkpointd.Opaque;
import io.github.checkpointd.internal.Warnings;
import java.io.IOException;
import java.lang.reflect.Array;
import java.lang.reflect.InaccessibleObjectException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Objects to trees and back. Each read builds fresh objects.
 *
 * <p>A {@code place} is the key of the state that a value is under. Warnings and errors name it.
 */
public final class Codec {
  private static final String SERIALIZED = "serializable";
  private static final String NO_PLACE = "";

  private final Warnings warnings = new Warnings();
  private final AllowedTypes allowed;
  private final Messages messages;
  private final List<Substitute<?>> substitutes;

  /** With a null library, messages are built by whichever is on the class path. */
  public Codec(List<String> allowedTypes, MessageLibrary library) {
    allowed = new AllowedTypes(List.copyOf(allowedTypes));
    messages = new Messages(library, allowed, warnings);
    substitutes =
        Stream.concat(Stream.of(Substitute.FUTURE), messages.substitutes().stream()).toList();
  }

  public ByteString encode(Object value) {
    return Packing.pack(toTree(value));
  }

  public Object decode(ByteString data) {
    return fromTree(Packing.unpack(data));
  }

  /** For the values that are maps with text keys: state and metadata. */
  public Map<String, Object> toTrees(Map<String, ?> values) {
    Map<String, Object> trees = new LinkedHashMap<>();
    values.forEach((key, value) -> trees.put(key, toTree(key, value)));
    return trees;
  }

  public Map<String, Object> fromTrees(Map<?, ?> trees) {
    Map<String, Object> values = new LinkedHashMap<>();
    trees.forEach(
        (key, tree) -> values.put(String.valueOf(key), fromTree(String.valueOf(key), tree)));
    return values;
  }

  /** As decode after encode, but messages are shared: they do not change, and a chat has many. */
  public Map<String, Object> copy(Map<String, ?> state) {
    Map<String, Object> copies = new LinkedHashMap<>();
    state.forEach((key, value) -> copies.put(key, copy(key, value, 0)));
    return copies;
  }

  private Object copy(String place, Object value, int depth) {
    if (depth > Packing.MAX_DEPTH) {
      throw Packing.tooDeep();
    }
    // First, because a test for a class is far quicker than one for an interface that fails.
    if (value instanceof String || messages.has(value) || value instanceof CompletableFuture) {
      return value;
    }
    if (value instanceof List<?> items && Containers.isPlain(value)) {
      List<Object> copies = new ArrayList<>(items.size());
      items.forEach(item -> copies.add(copy(place, item, depth + 1)));
      return copies;
    }
    if (value instanceof Map<?, ?> map
        && Containers.isPlain(value)
        && !(value instanceof TypedMap)) {
      Map<Object, Object> copies = new LinkedHashMap<>();
      map.forEach((key, item) -> copies.put(key, copy(place, item, depth + 1)));
      return copies;
    }
    return fromTree(place, toTree(place, value));
  }

  /** As {@link MessageAdapter#disown}. */
  boolean disown(Object value) {
    return messages.disown(value);
  }

  public Object toTree(Object value) {
    return toTree(NO_PLACE, value);
  }

  Object toTree(String place, Object value) {
    return toTree(place, value, 0);
  }

  private Object toTree(String place, Object value, int depth) {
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
      map.forEach(
          (key, item) ->
              entries.put(toTree(place, key, depth + 1), toTree(place, item, depth + 1)));
      if (entries.size() < map.size()) {
        warnings.once(
            "A %s%s has keys that differ only in their identity. Of those, only the last is stored."
                .formatted(value.getClass().getName(), under(place)));
      }
      return value instanceof TypedMap typed
          ? typed.wrap(entries)
          : withClass(place, value, entries, depth);
    } else if (value instanceof Collection<?> items) {
      List<Object> trees = new ArrayList<>(items.size());
      for (Object item : items) {
        List<TypedMap> parts = messages.split(item);
        if (parts == null) {
          trees.add(toTree(place, item, depth + 1));
        } else {
          parts.forEach(part -> trees.add(toTree(place, part, depth + 1)));
        }
      }
      return withClass(
          place, value, value instanceof Set ? new Extension(Extension.SET, trees) : trees, depth);
    }
    Object scalar = Scalars.toTree(value);
    if (scalar != null) {
      return scalar;
    }
    List<TypedMap> parts = messages.split(value);
    if (parts == null) {
      return objectToTree(place, value, depth);
    }
    return parts.size() == 1
        ? toTree(place, parts.get(0), depth)
        : Extension.record(Extension.JAVA, Messages.SPLIT, toTree(place, parts, depth + 1));
  }

  /**
   * Puts a record around the items of a container that is not plain. All that only Java needs goes
   * into the record's type, so other languages see just the items.
   */
  private Object withClass(String place, Object container, Object items, int depth) {
    if (Containers.isPlain(container)) {
      return items;
    }
    try {
      String type = Containers.classOf(container).getName();
      Map<String, Object> settings = Containers.settingsOf(container);
      if (!settings.isEmpty()) {
        byte[] packed = Packing.toArray(toTree(place, settings, depth));
        type += " " + Base64.getEncoder().encodeToString(packed);
      }
      return Extension.record(Extension.JVM, type, items);
    } catch (IOException
        | ReflectiveOperationException
        | InaccessibleObjectException
        | InvalidArgumentException e) {
      warnings.once(
          "A %s%s will be read as a plain list, set or map. To keep its class, it needs a constructor without arguments, and a comparator and fields that can be stored."
              .formatted(container.getClass().getName(), under(place)));
      return items;
    }
  }

  private Object objectToTree(String place, Object value, int depth) {
    for (Substitute<?> substitute : substitutes) {
      if (substitute.type().isInstance(value) && !TypedObjects.isData(value.getClass())) {
        Object contents = toTree(place, substitute.contentsOf(value), depth);
        return Extension.record(Extension.JAVA, substitute.type().getName(), contents);
      }
    }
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
          toTree(place, fields, value instanceof Optional ? depth + 1 : depth));
    } catch (IOException | ReflectiveOperationException | InaccessibleObjectException e) {
      throw new InvalidArgumentException(
          "A %s%s cannot be stored (%s). Use a record or a bean, or make it Serializable and name it in allowTypes."
              .formatted(type.getName(), under(place), e));
    }
  }

  public Object fromTree(Object tree) {
    return fromTree(NO_PLACE, tree);
  }

  public Object fromTree(String place, Object tree) {
    if (tree instanceof String) {
      return tree;
    } else if (tree instanceof ByteString bytes) {
      return bytes.toByteArray();
    } else if (tree instanceof List<?> trees) {
      List<Object> items = new ArrayList<>(trees.size());
      for (Object item : trees) {
        if (item instanceof Extension extension && extension.code() == Extension.MESSAGE) {
          messages.append(place, items, (Map<?, ?>) fromTree(place, extension.body()));
        } else {
          items.add(fromTree(place, item));
        }
      }
      return items;
    } else if (tree instanceof Map<?, ?> trees) {
      Map<Object, Object> entries = new LinkedHashMap<>();
      trees.forEach((key, item) -> entries.put(fromTree(place, key), fromTree(place, item)));
      return entries;
    } else if (tree instanceof Extension extension) {
      return switch (extension.code()) {
        case Extension.SET -> new LinkedHashSet<>((List<?>) fromTree(place, extension.body()));
        case Extension.MESSAGE ->
            messages.build(place, (Map<?, ?>) fromTree(place, extension.body()));
        case Extension.RECORD -> record(place, extension);
        case Extension.OPAQUE -> opaque(place, extension);
        default -> Scalars.fromExtension(extension);
      };
    }
    return tree;
  }

  private Object record(String place, Extension extension) {
    Object value = fromTree(place, extension.value());
    try {
      if (extension.language().equals(Extension.JAVA)) {
        return object(extension.type(), value);
      } else if (extension.language().equals(Extension.JVM)) {
        return container(place, extension.type().split(" ", 2), value);
      }
    } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
      warnings.once(cannotBuild(place, extension.type().split(" ", 2)[0], e));
    }
    // Anything but a plain map has a type of its own already.
    return extension.value() instanceof Map
        ? new TypedMap(extension.language(), extension.type(), (Map<?, ?>) value)
        : value;
  }

  private Object object(String type, Object value) throws ReflectiveOperationException {
    if (type.equals(Messages.SPLIT) && ((List<?>) value).size() == 1) {
      return ((List<?>) value).get(0);
    }
    for (Substitute<?> substitute : substitutes) {
      if (substitute.type().getName().equals(type)) {
        return substitute.builder().apply(value);
      }
    }
    Object scalar = Scalars.fromRecord(type, value);
    return scalar != null ? scalar : TypedObjects.build(allowed.load(type), value);
  }

  private Object container(String place, String[] type, Object items)
      throws ReflectiveOperationException {
    Object settings =
        type.length == 1
            ? Map.of()
            : fromTree(
                place, Packing.unpack(ByteString.copyFrom(Base64.getDecoder().decode(type[1]))));
    return Containers.build(allowed.load(type[0]), (Map<?, ?>) settings, items, allowed);
  }

  private Object opaque(String place, Extension extension) {
    try {
      if (Packing.unpack(extension.payload()) instanceof List<?> parts
          && parts.size() == 3
          && Extension.JAVA.equals(parts.get(0))
          && SERIALIZED.equals(parts.get(1))) {
        return allowed.deserialize((ByteString) parts.get(2));
      }
    } catch (IOException | ClassNotFoundException | RuntimeException | LinkageError e) {
      warnings.once(cannotBuild(place, "serialized object", e));
    }
    return new Opaque(extension.code(), extension.payload().toByteArray());
  }

  /** The cause's text is left out, because it may quote state. */
  static String cannotBuild(String place, String type, Throwable cause) {
    return "A stored %s%s cannot be built (%s), so it is read without its class. Check the class path and allowTypes."
        .formatted(Warnings.quote(type), under(place), cause.getClass().getSimpleName());
  }

  private static String under(String place) {
    return place.isEmpty() ? "" : " under the key " + Warnings.quote(place);
  }
}
