package io.github.checkpointd.internal.session;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import java.util.Arrays;
import java.util.zip.CRC32C;

/**
 * A range of an array that never changes. Each save compares and hashes all of a value's chunks,
 * which a ByteString does a byte at a time.
 */
record Chunk(byte[] array, int from, int to) {
  int size() {
    return to - from;
  }

  ByteString bytes() {
    return UnsafeByteOperations.unsafeWrap(array, from, size());
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Chunk that
        && Arrays.equals(array, from, to, that.array, that.from, that.to);
  }

  @Override
  public int hashCode() {
    var checksum = new CRC32C();
    checksum.update(array, from, size());
    return (int) checksum.getValue();
  }
}
