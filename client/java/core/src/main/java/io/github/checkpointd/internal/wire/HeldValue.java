package io.github.checkpointd.internal.wire;

import com.google.protobuf.ByteString;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A value that both sides have, under the id that the server gave it. */
final class HeldValue {
  private static final int BYTES_PER_CHUNK = 120;

  final ByteString id;
  final ByteString bytes;
  private final int chunkCount;
  private final Map<ByteString, Integer> offsets = new HashMap<>();

  HeldValue(ByteString id, ByteString bytes, List<ByteString> chunks) {
    this.id = id;
    this.bytes = bytes;
    this.chunkCount = chunks.size();
    int offset = 0;
    for (ByteString chunk : chunks) {
      offsets.putIfAbsent(chunk, offset);
      offset += chunk.size();
    }
  }

  /** Null if it has no such chunk. */
  Integer offsetOf(ByteString chunk) {
    return offsets.get(chunk);
  }

  boolean hasAt(long offset, ByteString chunk) {
    return bytes.substring((int) offset).startsWith(chunk);
  }

  long weight() {
    return bytes.size() + (long) BYTES_PER_CHUNK * (chunkCount + 1);
  }
}
