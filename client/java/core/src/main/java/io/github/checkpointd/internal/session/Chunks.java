package io.github.checkpointd.internal.session;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessageUnpacker;
import org.msgpack.value.ValueType;

/**
 * Cuts an encoded value at the borders of its items and by its content, as "Stored once" in
 * docs/encoding.md says.
 */
public final class Chunks {
  static final int SMALL = 128;
  private static final int CUT_FROM = 256;
  private static final int CUT_NESTED_FROM = 4096;
  private static final int LARGE = 16 << 10;
  // Most such items are files, written once, and small chunks are slower to store.
  private static final int HUGE = 8 << 20;
  // The start of a large item holds its length, which changes whenever it grows.
  private static final int HEAD = 128;
  private static final int LEAST_OF_RUN = 256;
  private static final int LEAST_OF_LARGE = 1024;
  private static final int LEAST_OF_HUGE = 8192;
  private static final long FACTOR = 0x13C6EF372FE9L;
  private static final int SET = 5;
  private static final int MESSAGE = 6;
  private static final int RECORD = 7;

  private final byte[] bytes;
  private final List<Chunk> chunks = new ArrayList<>();
  private final BitSet messageOffsets = new BitSet();
  // The bytes before this are in chunks.
  private int done;

  private Chunks(byte[] value) {
    this.bytes = value;
  }

  /** The value must be well formed. */
  public static List<ByteString> cut(ByteString value) {
    return cut(value.toByteArray()).stream().map(Chunk::bytes).toList();
  }

  static List<Chunk> cut(byte[] value) {
    var cutter = new Chunks(value);
    try {
      cutter.findMessages();
      if (value.length >= CUT_FROM || !cutter.messageOffsets.isEmpty()) {
        cutter.container(0, value.length);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    cutter.emit(value.length);
    return cutter.chunks;
  }

  /** Steps from header to header, into everything but messages. */
  private void findMessages() throws IOException {
    try (MessageUnpacker in = MessagePack.newDefaultUnpacker(bytes)) {
      while (in.hasNext()) {
        int offset = (int) in.getTotalReadBytes();
        switch (in.getNextFormat().getValueType()) {
          case ARRAY -> in.unpackArrayHeader();
          case MAP -> in.unpackMapHeader();
          case EXTENSION -> {
            var header = in.unpackExtensionTypeHeader();
            if (header.getType() == MESSAGE) {
              messageOffsets.set(offset);
            }
            if (header.getType() != SET && header.getType() != RECORD) {
              in.readPayloadAsReference(header.getLength());
            }
          }
          default -> in.skipValue();
        }
      }
    }
  }

  /** Does nothing to a value that has no items. */
  private void container(int start, int end) throws IOException {
    try (MessageUnpacker in = MessagePack.newDefaultUnpacker(bytes, start, end - start)) {
      if (in.getNextFormat().getValueType().isExtensionType()) {
        int code = in.unpackExtensionTypeHeader().getType();
        if (code != SET && code != RECORD) {
          return;
        }
        emit(start + (int) in.getTotalReadBytes());
      }
      ValueType kind = in.getNextFormat().getValueType();
      if (!kind.isArrayType() && !kind.isMapType()) {
        return;
      }
      int count = kind.isMapType() ? in.unpackMapHeader() : in.unpackArrayHeader();
      emit(start + (int) in.getTotalReadBytes());
      for (int i = 0; i < count; i++) {
        int key = start + (int) in.getTotalReadBytes();
        if (kind.isMapType()) {
          in.skipValue();
        }
        int from = start + (int) in.getTotalReadBytes();
        in.skipValue();
        item(key, from, start + (int) in.getTotalReadBytes());
      }
      emitRun(end);
    }
  }

  /**
   * The bytes from {@code key} to {@code start} are its key, if it is an entry of a map. A small
   * item is left for the run that it is part of.
   */
  private void item(int key, int start, int end) throws IOException {
    if (messageOffsets.get(start)) {
      emitRun(start);
      emit(end);
    } else if (end - start >= CUT_NESTED_FROM || holdsMessage(start, end)) {
      emitRun(start);
      container(start, end);
      emit(end);
    } else if (end - start >= SMALL) {
      emitRun(key);
      emit(end);
    }
  }

  private boolean holdsMessage(int start, int end) {
    return !messageOffsets.get(start, end).isEmpty();
  }

  private void emitRun(int end) {
    cutByContent(end, LEAST_OF_RUN);
  }

  private void emit(int end) {
    int size = end - done;
    if (size > LARGE) {
      cutAt(done + HEAD);
      cutByContent(end, size > HUGE ? LEAST_OF_HUGE : LEAST_OF_LARGE);
    } else {
      cutAt(end);
    }
  }

  /** The hash runs on across cuts, so the marks do not depend on where a chunk began. */
  private void cutByContent(int end, int least) {
    int highestMark = 32768 / least;
    long product = 0;
    int previous = 0;
    for (int at = done; at < end && end - done > least; at++) {
      product += (bytes[at] & 0xFF) * FACTOR;
      int hash = (int) product & 0xFF;
      product >>>= 8;
      int size = at + 1 - done;
      boolean isMark = previous == 0 && hash >= 1 && hash <= highestMark;
      if ((isMark && size >= least) || size == 8 * least) {
        cutAt(at + 1);
      }
      previous = hash;
    }
    cutAt(end);
  }

  private void cutAt(int end) {
    if (done < end) {
      chunks.add(new Chunk(bytes, done, end));
      done = end;
    }
  }
}
