package io.github.checkpointd.internal.session;

import com.google.protobuf.ByteString;
import io.github.checkpointd.internal.session.ThreadCache.Slot;
import io.github.checkpointd.v1.Definition;
import io.github.checkpointd.v1.Part;
import io.github.checkpointd.v1.Value;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The values of one write. Each is sent as ranges of the blobs that the thread holds, plus new
 * chunks.
 */
final class Outgoing {
  private record Sent(ByteString localId, byte[] bytes, List<Chunk> chunks) {}

  final List<Definition> definitions = new ArrayList<>();
  private final Map<Slot, Blob> held;
  private final Map<Slot, Sent> sent = new LinkedHashMap<>();

  Outgoing(Map<Slot, Blob> held) {
    this.held = held;
  }

  Value add(Slot slot, byte[] bytes) {
    if (bytes.length < Chunks.SMALL) {
      return Value.newBuilder().setData(ByteString.copyFrom(bytes)).build();
    }
    Blob previous = held.get(slot);
    if (previous != null && previous.is(bytes)) {
      return Value.newBuilder().setId(previous.id).build();
    }
    List<Blob> sources = new ArrayList<>(held.values());
    if (previous != null) {
      sources.add(0, previous);
    }
    List<Chunk> chunks = Chunks.cut(bytes);
    ByteString localId = ByteString.copyFrom(BigInteger.valueOf(sent.size()).toByteArray());
    definitions.add(define(chunks, sources).setId(localId).build());
    sent.put(slot, new Sent(localId, bytes, chunks));
    return Value.newBuilder().setId(localId).build();
  }

  private static Definition.Builder define(List<Chunk> chunks, List<Blob> sources) {
    Definition.Builder definition = Definition.newBuilder();
    Part.Builder part = null;
    // This is the blob that the current part copies from, while that range can still grow.
    Blob open = null;
    for (Chunk chunk : chunks) {
      if (open != null && open.hasAt(part.getOffset() + part.getLength(), chunk)) {
        part.setLength(part.getLength() + chunk.size());
        continue;
      }
      open = sources.stream().filter(s -> s.offsetOf(chunk) != null).findFirst().orElse(null);
      if (open != null) {
        part = definition.addPartsBuilder().setSourceId(open.id);
        part.setOffset(open.offsetOf(chunk)).setLength(chunk.size());
      } else {
        part = (part != null ? part : definition.addPartsBuilder()).addChunks(chunk.bytes());
      }
    }
    return definition;
  }

  Map<Slot, Blob> acknowledged(ByteString idPrefix) {
    Map<Slot, Blob> values = new LinkedHashMap<>();
    sent.forEach(
        (slot, value) ->
            values.put(slot, new Blob(idPrefix.concat(value.localId), value.bytes, value.chunks)));
    return values;
  }
}
