package io.github.checkpointd.internal.encoding;

import com.google.common.primitives.Primitives;
import com.google.common.reflect.TypeToken;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.RecordComponent;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.objenesis.ObjenesisStd;

/** Takes records and beans apart into their fields, and builds them again. */
final class TypedObjects {
  private static final ObjenesisStd ALLOCATOR = new ObjenesisStd(false);

  private static final ClassValue<Map<String, Field>> FIELDS =
      new ClassValue<>() {
        @Override
        protected Map<String, Field> computeValue(Class<?> type) {
          if (AllowedTypes.inJdk(type)) {
            return Map.of();
          }
          Map<String, Field> fields = new LinkedHashMap<>(get(type.getSuperclass()));
          for (Field field : type.getDeclaredFields()) {
            if ((field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0) {
              field.setAccessible(true);
              Field hidden = fields.put(field.getName(), field);
              if (hidden != null) {
                fields.put(hidden.getDeclaringClass().getName() + "." + hidden.getName(), hidden);
              }
            }
          }
          return fields;
        }
      };

  private TypedObjects() {}

  /** Whether its fields are all there is to it. Lambdas and inner classes capture more. */
  static boolean isData(Class<?> type) {
    if (type.isRecord() || type == Object.class) {
      return true;
    }
    boolean inner = type.getEnclosingClass() != null && !Modifier.isStatic(type.getModifiers());
    return !(inner || type.isInterface() || type.isSynthetic() || AllowedTypes.inJdk(type))
        && !type.isArray()
        && isData(type.getSuperclass());
  }

  /** The fields that the value's class adds to a base class. */
  static Map<String, Object> fieldsOf(Object value, Class<?> base) throws IllegalAccessException {
    Map<String, Object> fields = new LinkedHashMap<>();
    for (var named : FIELDS.get(value.getClass()).entrySet()) {
      Field field = named.getValue();
      if (!field.getDeclaringClass().isAssignableFrom(base)) {
        fields.put(named.getKey(), field.get(value));
      }
    }
    return fields;
  }

  /** A field that is not stored keeps its default, and a stored one that is gone is dropped. */
  static Object build(Class<?> type, Object value) throws ReflectiveOperationException {
    if (type == Optional.class) {
      return Optional.ofNullable(value);
    }
    if (type.isEnum() || type.isArray()) {
      return fit(value, TypeToken.of(type));
    }
    if (!isData(type) || Modifier.isAbstract(type.getModifiers())) {
      throw new InstantiationException(type.getName());
    }
    Map<?, ?> fields = (Map<?, ?>) value;
    if (!type.isRecord()) {
      return fill(allocate(type), fields);
    }
    RecordComponent[] parts = type.getRecordComponents();
    Object[] arguments = new Object[parts.length];
    for (int i = 0; i < parts.length; i++) {
      arguments[i] = fit(fields.get(parts[i].getName()), TypeToken.of(parts[i].getGenericType()));
    }
    Constructor<?> canonical =
        type.getDeclaredConstructor(
            Arrays.stream(parts).map(RecordComponent::getType).toArray(Class<?>[]::new));
    canonical.setAccessible(true);
    return canonical.newInstance(arguments);
  }

  /** An instance of a subclass, with all of the base object's fields and its own. */
  static Object extend(Object base, Class<?> type, Map<?, ?> own)
      throws ReflectiveOperationException {
    Object result = allocate(type);
    for (Field field : FIELDS.get(base.getClass()).values()) {
      field.set(result, field.get(base));
    }
    return fill(result, own);
  }

  private static Object allocate(Class<?> type) throws ReflectiveOperationException {
    try {
      Constructor<?> plain = type.getDeclaredConstructor();
      plain.setAccessible(true);
      return plain.newInstance();
    } catch (NoSuchMethodException e) {
      return ALLOCATOR.newInstance(type);
    }
  }

  static Object fill(Object bean, Map<?, ?> values) throws ReflectiveOperationException {
    for (var named : FIELDS.get(bean.getClass()).entrySet()) {
      Field field = named.getValue();
      if (values.containsKey(named.getKey())) {
        field.set(bean, fit(values.get(named.getKey()), TypeToken.of(field.getGenericType())));
      }
    }
    return bean;
  }

  /**
   * Gives a value the type that a field declares. A container may have been stored without its
   * class, and another language may have narrowed a Long or written a nested record as a plain map.
   */
  private static Object fit(Object value, TypeToken<?> declared)
      throws ReflectiveOperationException {
    Class<?> type = declared.getRawType();
    if (type == Optional.class) {
      Object inner = value instanceof Optional<?> optional ? optional.orElse(null) : value;
      if (inner == null) {
        return Optional.empty();
      }
      Object fitted = fit(inner, argument(declared, Optional.class, 0));
      return fitted == inner && value instanceof Optional ? value : Optional.ofNullable(fitted);
    }
    if (value == null) {
      return type.isPrimitive() ? Array.get(Array.newInstance(type, 1), 0) : null;
    }
    if (value instanceof Collection<?> items && type.isArray()) {
      Object array = Array.newInstance(type.getComponentType(), items.size());
      int index = 0;
      for (Object item : items) {
        Array.set(array, index++, fit(item, declared.getComponentType()));
      }
      return array;
    }
    if (value instanceof Collection<?> items && Collection.class.isAssignableFrom(type)) {
      TypeToken<?> itemType = argument(declared, Collection.class, 0);
      List<Object> fitted = new ArrayList<>(items.size());
      boolean changed = false;
      for (Object item : items) {
        fitted.add(fit(item, itemType));
        changed |= fitted.get(fitted.size() - 1) != item;
      }
      return container(type, itemType, value, changed ? fitted : value);
    }
    if (value instanceof Map<?, ?> entries && Map.class.isAssignableFrom(type)) {
      TypeToken<?> keyType = argument(declared, Map.class, 0);
      TypeToken<?> valueType = argument(declared, Map.class, 1);
      Map<Object, Object> fitted = new LinkedHashMap<>();
      boolean changed = false;
      for (Map.Entry<?, ?> entry : entries.entrySet()) {
        Object key = fit(entry.getKey(), keyType);
        Object item = fit(entry.getValue(), valueType);
        fitted.put(key, item);
        changed |= key != entry.getKey() || item != entry.getValue();
      }
      return container(type, keyType, value, changed ? fitted : value);
    }
    Class<?> boxed = Primitives.wrap(type);
    if (boxed.isInstance(value)) {
      return value;
    }
    if (type.isEnum()) {
      return Arrays.stream(type.getEnumConstants())
          .filter(constant -> ((Enum<?>) constant).name().equals(value))
          .findFirst()
          .orElseThrow();
    }
    if (value instanceof Number number) {
      return number(number, boxed);
    }
    Object scalar = Scalars.fromRecord(boxed.getName(), value);
    return scalar != null ? scalar : build(type, (Map<?, ?>) value);
  }

  private static Object number(Number number, Class<?> type) {
    if (type == Double.class) {
      return number.doubleValue();
    } else if (type == Float.class) {
      return number.floatValue();
    }
    var exact = new BigDecimal(number.toString());
    return switch (type.getName()) {
      case "java.lang.Long" -> (Object) exact.longValueExact();
      case "java.lang.Integer" -> (Object) exact.intValueExact();
      case "java.lang.Short" -> (Object) exact.shortValueExact();
      case "java.lang.Byte" -> (Object) exact.byteValueExact();
      case "java.math.BigInteger" -> Scalars.fromRecord(type.getName(), number);
      default -> type.cast(exact);
    };
  }

  private static TypeToken<?> argument(TypeToken<?> declared, Class<?> generic, int index) {
    return declared.resolveType(generic.getTypeParameters()[index]);
  }

  /** The stored container serves if it is of the declared type, and its items needed no change. */
  private static Object container(Class<?> type, TypeToken<?> itemType, Object stored, Object items)
      throws ReflectiveOperationException {
    if (type.isInstance(stored) && items == stored) {
      return stored;
    }
    Class<?> kind = type == Collection.class && stored instanceof Set ? Set.class : type;
    return Containers.declared(kind, itemType.getRawType(), items);
  }
}
