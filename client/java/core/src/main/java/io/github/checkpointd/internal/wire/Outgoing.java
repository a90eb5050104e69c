package io.github.checkpointd.internal.wire;

import com.google.protobuf.ByteString;
import io.github.checkpointd.internal.wire.HeldValues.Slot;
import io.github.checkpointd.v1.Definition;
import io.github.checkpointd.v1.Part;
import io.github.checkpointd.v1.Value;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The values of one write, spelled in terms of what the thread holds. */
final class Outgoing {
  private record Sent(ByteString label, byte[] bytes, List<Chunk> chunks) {}

  final List<Definition> definitions = new ArrayList<>();
  private final Map<Slot, HeldValue> held;
  private final Map<Slot, Sent> sent = new LinkedHashMap<>();

  Outgoing(Map<Slot, HeldValue> held) {
    this.held = held;
  }

  Value add(Slot slot, byte[] bytes) {
    if (bytes.length < Chunks.SMALL) {
      return Value.newBuilder().setData(ByteString.copyFrom(bytes)).build();
    }
    HeldValue previous = held.get(slot);
    if (previous != null && previous.is(bytes)) {
      return Value.newBuilder().setId(previous.id).build();
    }
    List<HeldValue> sources = new ArrayList<>(held.values());
    if (previous != null) {
      sources.add(0, previous);
    }
    List<Chunk> chunks = Chunks.cut(bytes);
    ByteString label = ByteString.copyFrom(BigInteger.valueOf(sent.size()).toByteArray());
    definitions.add(define(chunks, sources).setId(label).build());
    sent.put(slot, new Sent(label, bytes, chunks));
    return Value.newBuilder().setId(label).build();
  }

  private static Definition.Builder define(List<Chunk> chunks, List<HeldValue> sources) {
    Definition.Builder definition = Definition.newBuilder();
    Part.Builder part = null;
    // The source of the part's range, for as long as that can still grow.
    HeldValue open = null;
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

  Map<Slot, HeldValue> acknowledged(ByteString idPrefix) {
    Map<Slot, HeldValue> values = new LinkedHashMap<>();
    sent.forEach(
        (slot, value) ->
            values.put(
                slot, new HeldValue(idPrefix.concat(value.label), value.bytes, value.chunks)));
    return values;
  }
}
