package io.github.checkpointd.internal.values;

import java.util.List;

/** One library's chat messages. Only its implementation may mention that library's classes. */
interface MessageForm {
  /** The library's own class of which the value is an instance, or null if it is no message. */
  Class<?> baseClass(Object value);

  /** More than one only where the library packs several tool results into one message. */
  List<PortableMessage> split(Object message);

  /** Null if the library has no class for the role. */
  Object build(PortableMessage message);

  /** Undoes {@link #split} for two neighbours. Null if they are not parts of one message. */
  default Object join(Object first, Object second) {
    return null;
  }
}
