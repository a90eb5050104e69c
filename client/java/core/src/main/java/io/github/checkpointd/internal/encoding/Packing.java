package io.github.checkpointd.internal.encoding;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import io.github.checkpointd.DataLossException;
import io.github.checkpointd.LimitExceededException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.msgpack.core.MessageBufferPacker;
import org.msgpack.core.MessageFormat;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessagePackException;
import org.msgpack.core.MessageUnpacker;

/** Turns trees into MessagePack and back. No class is looked up here. */
public final class Packing {
  static final int MAX_DEPTH = 200;
  private static final MessagePack.PackerConfig PACKER =
      new MessagePack.PackerConfig().withBufferSize(512);

  private Packing() {}

  public static ByteString pack(Object tree) {
    return UnsafeByteOperations.unsafeWrap(toArray(tree));
  }

  public static byte[] toArray(Object tree) {
    return pack(tree, 0);
  }

  /** A lower bound on the length of {@link #toArray}, which copies nothing. */
  public static long minimumSize(Object tree) {
    long size = 1;
    if (tree instanceof String text) {
      size += text.length();
    } else if (tree instanceof ByteString bytes) {
      size += bytes.size();
    } else if (tree instanceof Extension extension) {
      size += minimumSize(extension.body());
    } else if (tree instanceof List<?> items) {
      for (Object item : items) {
        size += minimumSize(item);
      }
    } else if (tree instanceof Map<?, ?> entries) {
      for (Map.Entry<?, ?> entry : entries.entrySet()) {
        size += minimumSize(entry.getKey()) + minimumSize(entry.getValue());
      }
    }
    return size;
  }

  private static byte[] pack(Object tree, int depth) {
    try (MessageBufferPacker out = PACKER.newBufferPacker()) {
      write(out, tree, depth);
      return out.toByteArray();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static LimitExceededException tooDeep() {
    return new LimitExceededException(
        "A value nests more than 200 deep, or holds itself. Flatten it.", "nesting", MAX_DEPTH);
  }

  private static void write(MessageBufferPacker out, Object tree, int depth) throws IOException {
    if (depth >= MAX_DEPTH && (tree instanceof List || tree instanceof Map)) {
      throw tooDeep();
    }
    if (tree == null) {
      out.packNil();
    } else if (tree instanceof String text) {
      byte[] bytes = text.getBytes(UTF_8);
      out.packRawStringHeader(bytes.length).writePayload(bytes);
    } else if (tree instanceof Boolean flag) {
      out.packBoolean(flag);
    } else if (tree instanceof Integer number) {
      out.packInt(number);
    } else if (tree instanceof Long number) {
      // The library would pick the narrowest form, and the width is what tells a Long.
      out.writePayload(ByteBuffer.allocate(9).put(MessagePack.Code.INT64).putLong(number).array());
    } else if (tree instanceof BigInteger number) {
      out.packBigInteger(number);
    } else if (tree instanceof Double number) {
      out.packDouble(number);
    } else if (tree instanceof Float number) {
      out.packFloat(number);
    } else if (tree instanceof ByteString bytes) {
      out.packBinaryHeader(bytes.size()).addPayload(bytes.toByteArray());
    } else if (tree instanceof List<?> items) {
      out.packArrayHeader(items.size());
      for (Object item : items) {
        write(out, item, depth + 1);
      }
    } else if (tree instanceof Map<?, ?> entries) {
      out.packMapHeader(entries.size());
      for (Map.Entry<?, ?> entry : entries.entrySet()) {
        write(out, entry.getKey(), depth + 1);
        write(out, entry.getValue(), depth + 1);
      }
    } else {
      Extension extension = (Extension) tree;
      boolean hasFields =
          extension.code() == Extension.RECORD
              && (extension.value() instanceof Map || extension.value() instanceof List);
      byte[] body =
          Extension.holdsTree(extension.code())
              ? pack(extension.body(), hasFields ? depth - 1 : depth)
              : extension.payload().toByteArray();
      out.packExtensionTypeHeader((byte) extension.code(), body.length).writePayload(body);
    }
  }

  /** Throws DataLossException, and nothing else, unless the bytes are exactly one value. */
  public static Object unpack(ByteString data) {
    return new Series().unpack(data);
  }

  /**
   * Unpacks one key's values along a history. A list shares the trees of its first items with the
   * list before it if their bytes are the same, so a chat's text is in memory once.
   */
  public static final class Series {
    // The last list, of which each item's end is counted from the start of the first.
    private byte[] bytes = {};
    private int start;
    private List<Object> items = List.of();
    private List<Integer> ends = List.of();

    /** As {@link Packing#unpack}. */
    public Object unpack(ByteString data) {
      byte[] given = data.toByteArray();
      try (MessageUnpacker in = MessagePack.newDefaultUnpacker(given)) {
        var reader = new Reader(in, given.length);
        return in.getNextFormat().getValueType().isArrayType()
            ? list(reader, given)
            : reader.whole(given.length, 0);
      } catch (IOException | MessagePackException e) {
        throw damaged("it is not MessagePack (" + e.getClass().getSimpleName() + ")");
      }
    }

    private List<Object> list(Reader reader, byte[] given) throws IOException {
      MessageUnpacker in = reader.in();
      int count = in.unpackArrayHeader();
      int first = (int) in.getTotalReadBytes();
      int differs = Arrays.mismatch(bytes, start, bytes.length, given, first, given.length);
      int same = 0;
      while (same < Math.min(count, ends.size()) && (differs < 0 || ends.get(same) <= differs)) {
        same++;
      }
      List<Object> trees = new ArrayList<>(items.subList(0, same));
      List<Integer> borders = new ArrayList<>(ends.subList(0, same));
      if (same > 0) {
        in.readPayloadAsReference(ends.get(same - 1));
      }
      while (trees.size() < count) {
        trees.add(reader.read(1));
        borders.add((int) in.getTotalReadBytes() - first);
      }
      reader.requireAt(given.length);
      bytes = given;
      start = first;
      items = trees;
      ends = borders;
      return trees;
    }
  }

  static DataLossException damaged(String why) {
    return new DataLossException("A stored value cannot be read: " + why + ".");
  }

  /**
   * Reads one value. A length in a header is checked against the input before anything is
   * allocated.
   */
  private record Reader(MessageUnpacker in, int size) {
    Object whole(long end, int depth) throws IOException {
      Object tree = read(depth);
      requireAt(end);
      return tree;
    }

    void requireAt(long end) {
      if (in.getTotalReadBytes() != end) {
        throw damaged("its length does not match its content");
      }
    }

    private byte[] payload(int length) throws IOException {
      if (length > size - in.getTotalReadBytes()) {
        throw damaged("it ends early");
      }
      return in.readPayload(length);
    }

    private Object read(int depth) throws IOException {
      MessageFormat format = in.getNextFormat();
      return switch (format.getValueType()) {
        case NIL -> {
          in.unpackNil();
          yield null;
        }
        case BOOLEAN -> in.unpackBoolean();
        case INTEGER ->
            format == MessageFormat.INT64
                ? (Object) in.unpackLong()
                : narrow(in.unpackBigInteger());
        case FLOAT ->
            format == MessageFormat.FLOAT32
                ? (Object) in.unpackFloat()
                : (Object) in.unpackDouble();
        case STRING -> text(payload(in.unpackRawStringHeader()));
        case BINARY -> UnsafeByteOperations.unsafeWrap(payload(in.unpackBinaryHeader()));
        case ARRAY -> {
          List<Object> items = new ArrayList<>();
          int inner = deeper(depth);
          for (int left = in.unpackArrayHeader(); left > 0; left--) {
            items.add(read(inner));
          }
          yield items;
        }
        case MAP -> {
          Map<Object, Object> entries = new LinkedHashMap<>();
          int inner = deeper(depth);
          for (int left = in.unpackMapHeader(); left > 0; left--) {
            entries.put(read(inner), read(inner));
          }
          yield entries;
        }
        case EXTENSION -> extension(depth);
      };
    }

    private Object extension(int depth) throws IOException {
      var header = in.unpackExtensionTypeHeader();
      int code = header.getType();
      if (code == Extension.JSON) {
        return Json.parse(text(payload(header.getLength())), depth);
      }
      if (!Extension.holdsTree(code)) {
        return new Extension(code, UnsafeByteOperations.unsafeWrap(payload(header.getLength())));
      }
      // Checked before descending, so that each extension in a chain costs a level.
      var kind = in.getNextFormat().getValueType();
      if (code == Extension.MESSAGE ? !kind.isMapType() : !kind.isArrayType()) {
        throw damaged("extension " + code + " holds the wrong kind of value");
      }
      long end = in.getTotalReadBytes() + header.getLength();
      return new Extension(code, code == Extension.RECORD ? record(end, depth) : whole(end, depth));
    }

    /** A record and the list or map of its fields are one level. */
    private Object record(long end, int depth) throws IOException {
      int inner = deeper(depth);
      if (in.unpackArrayHeader() == 3
          && read(inner) instanceof String language
          && read(inner) instanceof String type) {
        var kind = in.getNextFormat().getValueType();
        return Extension.record(
                language, type, whole(end, kind.isMapType() || kind.isArrayType() ? depth : inner))
            .body();
      }
      throw damaged("a record is not [language, type, value]");
    }
  }

  static int deeper(int depth) {
    if (depth >= MAX_DEPTH) {
      throw damaged("it nests more than 200 deep");
    }
    return depth + 1;
  }

  private static String text(byte[] bytes) {
    String text = new String(bytes, UTF_8);
    // Decoding puts this character in the place of each fault.
    if (text.indexOf('\ufffd') >= 0 && !UnsafeByteOperations.unsafeWrap(bytes).isValidUtf8()) {
      throw damaged("its text is not UTF-8");
    }
    return text;
  }

  static Object narrow(BigInteger number) {
    if (number.bitLength() < Integer.SIZE) {
      return number.intValue();
    }
    return number.bitLength() < Long.SIZE ? (Object) number.longValue() : number;
  }
}
