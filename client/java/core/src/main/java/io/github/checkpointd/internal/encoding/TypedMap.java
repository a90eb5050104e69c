package io.github.checkpointd.internal.encoding;

import java.util.LinkedHashMap;
import java.util.Map;

/** The fields of a record or message that has no class here. It is written back as what it was. */
final class TypedMap extends LinkedHashMap<Object, Object> {
  private static final long serialVersionUID = 1;

  // Both are null for a message.
  private final String language;
  private final String type;

  TypedMap(String language, String type, Map<?, ?> fields) {
    super(fields);
    this.language = language;
    this.type = type;
  }

  Extension wrap(Object tree) {
    return type == null
        ? new Extension(Extension.MESSAGE, tree)
        : Extension.record(language, type, tree);
  }
}
