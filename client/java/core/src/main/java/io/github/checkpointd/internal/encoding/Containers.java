package io.github.checkpointd.internal.encoding;

import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.OutputStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.PriorityQueue;
import java.util.Queue;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.LinkedBlockingDeque;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.stream.Stream;

/** Builds collections and maps of a given class. */
final class Containers {
  private static final String COMPARATOR = "comparator";
  private static final String ENUM = "enum";
  private static final String FIELDS = "fields";
  private static final Set<Class<?>> PLAIN =
      Set.of(
          ArrayList.class, HashSet.class, LinkedHashSet.class, HashMap.class, LinkedHashMap.class);
  // For a field that declares an interface or an abstract class, the first of these that fits.
  private static final List<Class<?>> DEFAULTS =
      List.of(
          ArrayList.class,
          LinkedHashSet.class,
          TreeSet.class,
          ArrayDeque.class,
          LinkedList.class,
          LinkedBlockingDeque.class,
          LinkedHashMap.class,
          TreeMap.class,
          ConcurrentHashMap.class,
          ConcurrentSkipListMap.class);

  /** The JDK's views and immutable containers have no class that a program could name. */
  private static final ClassValue<Boolean> READS_AS_PLAIN =
      new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          boolean named =
              Modifier.isPublic(type.getModifiers()) && type.getEnclosingClass() == null;
          return PLAIN.contains(type)
              || isOurs(type)
              || (AllowedTypes.inJdk(type)
                  && !named
                  && !EnumSet.class.isAssignableFrom(type)
                  && !Queue.class.isAssignableFrom(type));
        }
      };

  private Containers() {}

  /** Whether it is meant to come back as an ArrayList, a LinkedHashSet or a LinkedHashMap. */
  static boolean isPlain(Object container) {
    return READS_AS_PLAIN.get(container.getClass());
  }

  private static boolean isOurs(Class<?> type) {
    return type == TypedMap.class
        || type.getName().startsWith(Containers.class.getPackageName() + ".SpringAiMessages$");
  }

  /** The class to build it as. An immutable container is built by a public class above its own. */
  static Class<?> classOf(Object container) throws NoSuchMethodException {
    if (container instanceof EnumSet) {
      return EnumSet.class;
    }
    Class<?> own = container.getClass();
    if (own == EnumMap.class || constructor(own, comparator(container) != null).isPresent()) {
      return own;
    }
    return Stream.<Class<?>>iterate(own, type -> type != null, Class::getSuperclass)
        .filter(type -> comparator(container) == null && copier(type).isPresent())
        .findFirst()
        .orElseThrow(() -> new NoSuchMethodException(own.getName() + ".<init>()"));
  }

  /** What it takes, beside its class and its items, to build the container again. */
  static Map<String, Object> settingsOf(Object container)
      throws IOException, ReflectiveOperationException {
    Map<String, Object> settings = new LinkedHashMap<>();
    if (comparator(container) != null) {
      settings.put(COMPARATOR, comparator(container));
    }
    if (container instanceof EnumSet<?> set) {
      settings.put(ENUM, enumOf(set.isEmpty() ? EnumSet.complementOf(set) : set));
    } else if (container instanceof EnumMap<?, ?> map) {
      settings.put(ENUM, map.isEmpty() ? keyClassOf(map) : enumOf(map.keySet()));
    }
    Class<?> base = container.getClass();
    while (!AllowedTypes.inJdk(base)) {
      base = base.getSuperclass();
    }
    // The fields of any other class are where it keeps its items.
    if (base != Object.class && !Modifier.isAbstract(base.getModifiers())) {
      Map<String, Object> fields = TypedObjects.fieldsOf(container, base);
      if (!fields.isEmpty()) {
        settings.put(FIELDS, fields);
      }
    }
    return settings;
  }

  private static String enumOf(Set<?> constants) throws ClassNotFoundException {
    Object any = constants.stream().findAny().orElseThrow(ClassNotFoundException::new);
    return ((Enum<?>) any).getDeclaringClass().getName();
  }

  /** An empty EnumMap tells the class of its keys only to Java serialization. */
  private static String keyClassOf(EnumMap<?, ?> empty) throws IOException, ClassNotFoundException {
    List<Class<?>> written = new ArrayList<>();
    try (var out =
        new ObjectOutputStream(OutputStream.nullOutputStream()) {
          @Override
          protected void annotateClass(Class<?> type) {
            written.add(type);
          }
        }) {
      out.writeObject(empty);
    }
    return written.stream()
        .filter(Class::isEnum)
        .findFirst()
        .orElseThrow(ClassNotFoundException::new)
        .getName();
  }

  private static Comparator<?> comparator(Object container) {
    if (container instanceof SortedSet<?> set) {
      return set.comparator();
    } else if (container instanceof SortedMap<?, ?> map) {
      return map.comparator();
    } else if (container instanceof PriorityQueue<?> queue) {
      return queue.comparator();
    }
    return container instanceof PriorityBlockingQueue<?> queue ? queue.comparator() : null;
  }

  /** Undoes {@link #classOf} and {@link #settingsOf}. The items are a collection or a map. */
  static Object build(Class<?> type, Map<?, ?> settings, Object items, AllowedTypes allowed)
      throws ReflectiveOperationException {
    Class<?> kind = items instanceof Map ? Map.class : Collection.class;
    if (!kind.isAssignableFrom(type) || isOurs(type)) {
      throw new InstantiationException(type.getName());
    }
    if (settings.get(ENUM) instanceof String name) {
      return fill(ofEnum(type, allowed.load(name)), items);
    }
    var comparator = (Comparator<?>) settings.get(COMPARATOR);
    Optional<Constructor<?>> constructor = constructor(type, comparator != null);
    if (constructor.isEmpty()) {
      return copier(type).orElseThrow(NoSuchMethodException::new).invoke(null, items);
    }
    constructor.get().setAccessible(true);
    Object empty =
        comparator == null
            ? constructor.get().newInstance()
            : constructor.get().newInstance(comparator);
    if (settings.get(FIELDS) instanceof Map<?, ?> fields) {
      TypedObjects.fill(empty, fields);
    }
    return fill(empty, items);
  }

  /** For a field of this type, whose items were stored without the class of their container. */
  static Object declared(Class<?> type, Class<?> itemType, Object items)
      throws ReflectiveOperationException {
    if (type == EnumSet.class || type == EnumMap.class) {
      return fill(ofEnum(type, itemType), items);
    }
    Class<?> chosen = DEFAULTS.stream().filter(type::isAssignableFrom).findFirst().orElse(type);
    return build(Modifier.isAbstract(type.getModifiers()) ? chosen : type, Map.of(), items, null);
  }

  @SuppressWarnings({"unchecked", "rawtypes"})
  private static Object ofEnum(Class<?> type, Class constants) {
    return type == EnumSet.class ? EnumSet.noneOf(constants) : new EnumMap(constants);
  }

  /** Replaces what the container holds, which its constructor may have put there. */
  @SuppressWarnings("unchecked")
  static Object fill(Object container, Object items) {
    if (container instanceof Map<?, ?> map) {
      if (!map.isEmpty()) {
        map.clear();
      }
      ((Map<?, ?>) items).forEach(((Map<Object, Object>) map)::put);
    } else {
      var collection = (Collection<Object>) container;
      if (!collection.isEmpty()) {
        collection.clear();
      }
      ((Collection<?>) items).forEach(collection::add);
    }
    return container;
  }

  private static Optional<Constructor<?>> constructor(Class<?> type, boolean withComparator) {
    boolean inJdk = AllowedTypes.inJdk(type);
    if (Modifier.isAbstract(type.getModifiers())
        || type.isAnonymousClass()
        || (inJdk && !type.getName().startsWith("java.util."))) {
      return Optional.empty();
    }
    Class<?>[] parameters = withComparator ? new Class<?>[] {Comparator.class} : new Class<?>[0];
    return Arrays.stream(inJdk ? type.getConstructors() : type.getDeclaredConstructors())
        .filter(constructor -> !Modifier.isPrivate(constructor.getModifiers()))
        .filter(constructor -> Arrays.equals(constructor.getParameterTypes(), parameters))
        .findAny();
  }

  /** The factory method of immutable containers, such as Guava's. */
  private static Optional<Method> copier(Class<?> type) {
    Class<?>[] parameters = {Map.class.isAssignableFrom(type) ? Map.class : Collection.class};
    return Arrays.stream(type.getMethods())
        .filter(method -> method.getName().equals("copyOf") && method.getReturnType() == type)
        .filter(method -> Modifier.isStatic(method.getModifiers()))
        .filter(method -> Arrays.equals(method.getParameterTypes(), parameters))
        .findAny();
  }
}
