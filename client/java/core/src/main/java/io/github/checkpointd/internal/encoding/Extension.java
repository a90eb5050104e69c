package io.github.checkpointd.internal.encoding;

import com.google.protobuf.ByteString;
import java.util.Arrays;
import java.util.List;

/** An extension. The body is a tree for sets, messages and records, and a ByteString otherwise. */
record Extension(int code, Object body) {
  static final int DATE_TIME = 1;
  static final int DATE = 2;
  static final int UUID = 3;
  static final int DECIMAL = 4;
  static final int SET = 5;
  static final int MESSAGE = 6;
  static final int RECORD = 7;
  static final int OPAQUE = 8;
  static final int JSON = 9;
  static final String JAVA = "java";

  /** The language of the record that gives a container its class. Release 0.1.0 reads past it. */
  static final String JVM = "jvm";

  static boolean holdsTree(int code) {
    return code == SET || code == MESSAGE || code == RECORD;
  }

  static Extension text(int code, String text) {
    return new Extension(code, ByteString.copyFromUtf8(text));
  }

  static Extension record(String language, String type, Object value) {
    return new Extension(RECORD, Arrays.asList(language, type, value));
  }

  ByteString payload() {
    return (ByteString) body;
  }

  String language() {
    return (String) ((List<?>) body).get(0);
  }

  String type() {
    return (String) ((List<?>) body).get(1);
  }

  Object value() {
    return ((List<?>) body).get(2);
  }
}
