package io.github.checkpointd.internal.encoding;

import com.google.protobuf.ByteString;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.ObjectStreamClass;
import java.util.List;

/**
 * The one place where a stored name becomes a class.
 *
 * @param names classes and packages. With none, any record, enum or bean is allowed, but Java
 *     serialization, which runs a class's own code on stored bytes, only for the JDK's classes.
 */
record AllowedTypes(List<String> names) {
  static boolean inJdk(Class<?> type) {
    ClassLoader loader = type.getClassLoader();
    return loader == null || loader == ClassLoader.getPlatformClassLoader();
  }

  private boolean lists(String name) {
    return names.stream()
        .anyMatch(n -> name.equals(n) || name.startsWith(n + ".") || name.startsWith(n + "$"));
  }

  boolean allows(String name) {
    return names.isEmpty() || name.startsWith("java.") || lists(name);
  }

  /** Loads without initializing. */
  Class<?> load(String name) throws ClassNotFoundException {
    if (!allows(elementName(name))) {
      throw new ClassNotFoundException(name + " is not in allowTypes");
    }
    try {
      return Class.forName(name, false, Thread.currentThread().getContextClassLoader());
    } catch (ClassNotFoundException e) {
      return Class.forName(name, false, AllowedTypes.class.getClassLoader());
    }
  }

  private static String elementName(String name) {
    if (!name.startsWith("[")) {
      return name;
    }
    return name.endsWith(";") ? name.replaceAll("^\\[+L|;$", "") : "java.lang.Object";
  }

  /** Reads the bytes back, so that a value which could not be read later is refused now. */
  ByteString serialize(Object value) throws IOException, ClassNotFoundException {
    var buffer = new ByteArrayOutputStream();
    try (var out = new ObjectOutputStream(buffer)) {
      out.writeObject(value);
    }
    ByteString bytes = ByteString.copyFrom(buffer.toByteArray());
    deserialize(bytes);
    return bytes;
  }

  Object deserialize(ByteString bytes) throws IOException, ClassNotFoundException {
    try (var in =
        new ObjectInputStream(bytes.newInput()) {
          @Override
          protected Class<?> resolveClass(ObjectStreamClass stored) throws ClassNotFoundException {
            String name = elementName(stored.getName());
            if (!name.startsWith("java.") && !lists(name)) {
              throw new ClassNotFoundException(name + " is not in allowTypes");
            }
            return load(stored.getName());
          }

          @Override
          protected Class<?> resolveProxyClass(String[] names) throws ClassNotFoundException {
            throw new ClassNotFoundException("proxies are not stored");
          }
        }) {
      // Nested sets take exponential time to hash, hence the low depth.
      in.setObjectInputFilter(
          ObjectInputFilter.Config.createFilter(
              "maxdepth=20;maxarray=" + (4L * bytes.size() + 64) + ";!java.rmi.**;!java.net.URL"));
      return in.readObject();
    }
  }
}
