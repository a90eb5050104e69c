package io.github.checkpointd.internal.session;

import com.google.protobuf.ByteString;
import io.github.checkpointd.DataLossException;
import io.github.checkpointd.internal.encoding.Json;
import io.github.checkpointd.internal.encoding.Packing;
import io.github.checkpointd.v1.Definition;
import io.github.checkpointd.v1.Part;
import io.github.checkpointd.v1.Value;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The values of one answer. They share their bytes until they are unpacked. */
public final class Incoming {
  private final Map<ByteString, ByteString> values = new HashMap<>();

  Incoming(Collection<Blob> held, List<Definition> definitions) {
    held.forEach(value -> values.put(value.id, value.bytes));
    for (Definition definition : definitions) {
      ByteString bytes = ByteString.EMPTY;
      for (Part part : definition.getPartsList()) {
        bytes = bytes.concat(range(part)).concat(ByteString.copyFrom(part.getChunksList()));
      }
      values.put(definition.getId(), bytes);
    }
  }

  private ByteString range(Part part) {
    if (part.getLength() == 0) {
      return ByteString.EMPTY;
    }
    ByteString source = bytes(part.getSourceId());
    if (part.getOffset() < 0
        || part.getLength() < 0
        || part.getLength() > source.size() - part.getOffset()) {
      throw new DataLossException("The server's answer copies beyond the end of a value.");
    }
    return source.substring((int) part.getOffset(), (int) (part.getOffset() + part.getLength()));
  }

  ByteString bytes(ByteString id) {
    ByteString bytes = values.get(id);
    if (bytes == null) {
      throw new DataLossException("The server's answer names a value that it does not define.");
    }
    return bytes;
  }

  /** Unpacks a value that is always sent whole, such as metadata. Returns null if it is unset. */
  public static Object whole(Value value) {
    return new Incoming(List.of(), List.of()).tree(value);
  }

  public Object tree(Value value) {
    return tree(value, new Packing.Series());
  }

  private Object tree(Value value, Packing.Series series) {
    return switch (value.getFormCase()) {
      case DATA -> series.unpack(value.getData());
      case JSON -> Json.parse(value.getJson(), 0);
      case ID -> series.unpack(bytes(value.getId()));
      case FORM_NOT_SET -> null;
    };
  }

  /** The checkpoints of one history pass the same {@code series}, which starts empty. */
  public Map<String, Object> trees(Map<String, Value> stored, Map<String, Packing.Series> series) {
    series.keySet().retainAll(stored.keySet());
    Map<String, Object> trees = new LinkedHashMap<>();
    stored.forEach(
        (key, value) ->
            trees.put(key, tree(value, series.computeIfAbsent(key, k -> new Packing.Series()))));
    return trees;
  }
}
