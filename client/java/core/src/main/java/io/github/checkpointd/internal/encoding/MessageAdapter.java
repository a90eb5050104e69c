package io.github.checkpointd.internal.encoding;

import java.util.List;

/** One library's chat messages. Only its implementation may mention that library's classes. */
interface MessageAdapter {
  /** The library's own class of which the value is an instance, or null if it is no message. */
  Class<?> baseClass(Object value);

  /** More than one only where the library packs several tool results into one message. */
  List<PortableMessage> split(Object message);

  /** Null if the library has no class for the role. */
  Object build(PortableMessage message);

  /**
   * Makes what {@link #build} attached to a message count as plain data, as it does after a
   * runtime's own serializer has copied it. False if nothing is attached.
   */
  default boolean disown(Object value) {
    return false;
  }

  /** For the library's other types that turn up in a state. */
  default List<Substitute<?>> substitutes() {
    return List.of();
  }

  /** Undoes {@link #split} for two neighbours. Null if they are not parts of one message. */
  default Object join(Object first, Object second) {
    return null;
  }
}
