package io.github.checkpointd.internal.wire;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessageUnpacker;
import org.msgpack.value.ValueType;

/** Cuts an encoded value at the borders of its items, as "Stored once" in docs/encoding.md says. */
public final class Chunks {
  static final int SMALL = 128;
  private static final int CONTAINER = 256;
  private static final int JOINED = 512;
  private static final int LARGEST = 64 * 1024;
  private static final int SET = 5;
  private static final int MESSAGE = 6;
  private static final int RECORD = 7;

  private final ByteString value;
  private final byte[] bytes;
  private final List<ByteString> chunks = new ArrayList<>();
  // The bytes before `done` are in chunks. Small items are being joined up to `joined`.
  private int done;
  private int joined;

  private Chunks(ByteString value) {
    this.value = value;
    this.bytes = value.toByteArray();
  }

  /** The value must be well formed. */
  public static List<ByteString> cut(ByteString value) {
    var cutter = new Chunks(value);
    try {
      cutter.item(0, 0, value.size());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    cutter.emit(cutter.joined);
    return cutter.chunks;
  }

  /** The bytes from {@code lead} to {@code start} are a map's key, and go with the first chunk. */
  private void item(int lead, int start, int end) throws IOException {
    int first = bytes[start] & 0xff;
    boolean extension = (first >= 0xc7 && first <= 0xc9) || (first >= 0xd4 && first <= 0xd8);
    if (end - start < CONTAINER && !extension) {
      piece(lead, end, false);
      return;
    }
    try (MessageUnpacker in = MessagePack.newDefaultUnpacker(bytes, start, end - start)) {
      if (extension) {
        int code = in.unpackExtensionTypeHeader().getType();
        if ((code != SET && code != RECORD) || end - start < CONTAINER) {
          piece(lead, end, code == MESSAGE);
          return;
        }
      }
      ValueType kind = in.getNextFormat().getValueType();
      if (!kind.isArrayType() && !kind.isMapType()) {
        piece(lead, end, false);
        return;
      }
      int count = kind.isMapType() ? in.unpackMapHeader() : in.unpackArrayHeader();
      int position = start + (int) in.getTotalReadBytes();
      // The header holds the length, so it changes with each append and stays apart.
      piece(lead, position, true);
      for (int i = 0; i < count; i++) {
        int key = position;
        if (kind.isMapType()) {
          in.skipValue();
        }
        int from = start + (int) in.getTotalReadBytes();
        in.skipValue();
        position = start + (int) in.getTotalReadBytes();
        item(key, from, position);
      }
      emit(joined);
    }
  }

  private void piece(int start, int end, boolean alone) {
    if (alone || end - start >= SMALL) {
      emit(start);
      emit(end);
    } else if (end - done >= JOINED) {
      emit(end);
    }
    joined = end;
  }

  private void emit(int end) {
    while (done < end) {
      int stop = Math.min(end, done + LARGEST);
      chunks.add(value.substring(done, stop));
      done = stop;
    }
  }
}
