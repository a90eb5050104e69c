package io.github.checkpointd.internal.session;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * An encoded value that the client and the server both hold, under the id that the server gave it.
 */
final class Blob {
  private static final int BYTES_PER_CHUNK = 120;

  final ByteString id;
  final ByteString bytes;
  private final byte[] array;
  private final int chunkCount;
  private final Map<Chunk, Integer> offsets = new HashMap<>();

  /** The array is not copied. */
  Blob(ByteString id, byte[] array, List<Chunk> chunks) {
    this.id = id;
    this.array = array;
    this.bytes = UnsafeByteOperations.unsafeWrap(array);
    this.chunkCount = chunks.size();
    chunks.forEach(chunk -> offsets.putIfAbsent(chunk, chunk.from()));
  }

  boolean is(byte[] value) {
    return Arrays.equals(array, value);
  }

  /** Returns null if this blob has no such chunk. */
  Integer offsetOf(Chunk chunk) {
    return offsets.get(chunk);
  }

  boolean hasAt(long offset, Chunk chunk) {
    return chunk.size() <= array.length - offset
        && chunk.equals(new Chunk(array, (int) offset, (int) offset + chunk.size()));
  }

  long weight() {
    return bytes.size() + (long) BYTES_PER_CHUNK * (chunkCount + 1);
  }
}
