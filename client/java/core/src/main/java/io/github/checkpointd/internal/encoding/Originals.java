package io.github.checkpointd.internal.encoding;

import io.github.checkpointd.Opaque;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * What Java could not hold of a value that a run loaded: the types of foreign records, opaque
 * values, the ids of messages. A JVM runtime copies its state through a serializer at each step, so
 * nothing can be attached to the objects. Instead, a part that comes back as it was handed out is
 * written as it was stored.
 */
public final class Originals {
  private final Object stored;
  // There is one outline for each form in which the part can come back unchanged.
  private final List<Object> outlines;
  // These are the parts that lost something, by key for a map or a record and by index for a list.
  private final Map<Object, Originals> parts;

  private Originals(Object stored, List<Object> outlines, Map<Object, Originals> parts) {
    this.stored = stored;
    this.outlines = outlines;
    this.parts = parts;
  }

  /** Returns null if nothing of the tree is lost on the way through Java. */
  public static Originals of(String key, Object tree, Codec codec) {
    return of(key, tree, codec, false);
  }

  private static Originals of(String place, Object tree, Codec codec, boolean isPart) {
    Map<Object, Originals> parts = new LinkedHashMap<>();
    Object fields =
        tree instanceof Extension extension && extension.code() == Extension.RECORD
            ? extension.value()
            : tree;
    if (fields instanceof Map<?, ?> map) {
      map.forEach((key, item) -> parts.compute(key, (k, none) -> of(place, item, codec, true)));
    } else if (fields instanceof List<?> items) {
      for (int i = 0; i < items.size(); i++) {
        parts.compute(i, (index, none) -> of(place, items.get((Integer) index), codec, true));
      }
    }
    if (!(tree instanceof Extension) && parts.isEmpty()) {
      return null;
    }
    if (!(tree instanceof Extension) && !isPart) {
      return new Originals(tree, List.of(), parts);
    }
    Object built = codec.fromTree(place, tree);
    Object seen = codec.toTree(place, built);
    if (codec.disown(built)) {
      return new Originals(
          tree, List.of(outline(seen), outline(codec.toTree(place, built))), parts);
    }
    boolean classless = built instanceof TypedMap || built instanceof Opaque;
    return classless || !parts.isEmpty() || !tree.equals(seen)
        ? new Originals(tree, Collections.singletonList(outline(seen)), parts)
        : null;
  }

  /** The tree, with each part that is unchanged since the load as it was stored. */
  public Object restore(Object tree) {
    if (stored instanceof Extension && outlines.contains(outline(tree))) {
      return stored;
    }
    Extension record =
        stored instanceof Extension extension && extension.code() == Extension.RECORD
            ? extension
            : null;
    boolean holdsItems = (record == null ? stored : record.value()) instanceof List;
    if (tree instanceof List<?> items && holdsItems) {
      return restoreItems(items);
    }
    if (tree instanceof Extension extension && extension.code() == Extension.RECORD) {
      if (extension.value() instanceof List<?> items && holdsItems) {
        return Extension.record(extension.language(), extension.type(), restoreItems(items));
      }
      return record != null
              && extension.type().equals(record.type())
              && extension.value() instanceof Map<?, ?> fields
          ? Extension.record(extension.language(), extension.type(), restoreEntries(fields))
          : tree;
    }
    if (!(tree instanceof Map<?, ?> entries)) {
      return tree;
    }
    if (record != null && record.language().equals(Extension.JVM)) {
      return restoreEntries(entries);
    }
    if (record != null
        && record.value() instanceof Map<?, ?> fields
        && fields.keySet().equals(entries.keySet())) {
      return Extension.record(record.language(), record.type(), restoreEntries(entries));
    }
    return stored instanceof Map ? restoreEntries(entries) : tree;
  }

  private Map<Object, Object> restoreEntries(Map<?, ?> entries) {
    Map<Object, Object> result = new LinkedHashMap<>();
    entries.forEach(
        (key, item) ->
            result.put(key, parts.containsKey(key) ? parts.get(key).restore(item) : item));
    return result;
  }

  /** Each stored item is used once, so two equal messages keep their two ids. */
  private List<Object> restoreItems(List<?> items) {
    Map<Object, Deque<Object>> indexes = new HashMap<>();
    parts.forEach(
        (i, part) ->
            part.outlines.forEach(
                outline -> indexes.computeIfAbsent(outline, o -> new ArrayDeque<>()).add(i)));
    Map<Object, Originals> unused = new HashMap<>(parts);
    List<Object> result = new ArrayList<>(items);
    List<Integer> changed = new ArrayList<>();
    for (int i = 0; i < items.size(); i++) {
      Deque<Object> equal = indexes.get(outline(items.get(i)));
      Originals original = null;
      while (original == null && equal != null && !equal.isEmpty()) {
        original = unused.remove(equal.poll());
      }
      if (original == null) {
        changed.add(i);
      } else {
        result.set(i, original.stored);
      }
    }
    for (int i : changed) {
      if (unused.containsKey(i)) {
        result.set(i, unused.get(i).restore(items.get(i)));
      }
    }
    return result;
  }

  /**
   * What is left of a tree when the names of types and the widths of numbers are gone, as they are
   * after a trip through JSON or another language. Outlines of equal values are equal.
   */
  public static Object outline(Object tree) {
    if (tree instanceof Map<?, ?> map) {
      Map<Object, Object> entries = new HashMap<>();
      map.forEach((key, item) -> entries.put(outline(key), outline(item)));
      return entries;
    } else if (tree instanceof List<?> items) {
      return items.stream().map(Originals::outline).toList();
    } else if (tree instanceof Integer number) {
      return number.longValue();
    } else if (tree instanceof Float number) {
      return outline(number.doubleValue());
    } else if (tree instanceof Double number && number == Math.rint(number)) {
      return Math.abs(number) < 0x1p53 ? (Object) number.longValue() : number;
    } else if (tree instanceof Extension extension) {
      return switch (extension.code()) {
        case Extension.RECORD -> outline(extension.value());
        case Extension.MESSAGE -> outline(extension.body());
        case Extension.SET -> new HashSet<>((List<?>) outline(extension.body()));
        default ->
            Map.of(
                "code",
                (long) extension.code(),
                "payload",
                Base64.getEncoder().encodeToString(extension.payload().toByteArray()));
      };
    }
    return tree;
  }
}
