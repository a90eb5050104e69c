package io.github.checkpointd.internal.wire;

import io.github.checkpointd.internal.values.Packing;
import io.github.checkpointd.internal.wire.HeldValues.Slot;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.GetResponse;
import io.github.checkpointd.v1.ListRequest;
import io.github.checkpointd.v1.ListResponse;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.PutResponse;
import io.github.checkpointd.v1.Sharing;
import io.github.checkpointd.v1.Value;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Stream;

/** Put, Get and List, which move only the bytes that the other side lacks. */
public final class Checkpoints {
  /** The checkpoint is null if a Get found none. Only Get tells the head. */
  public record Stored(Checkpoint checkpoint, Incoming values, long revision, String headId) {}

  private final Transport transport;
  private final HeldValues held;

  public Checkpoints(Transport transport, long cacheBytes) {
    this.transport = transport;
    this.held = new HeldValues(cacheBytes);
  }

  public static Value whole(Object tree) {
    return Value.newBuilder().setData(Packing.pack(tree)).build();
  }

  /** The request has everything but its id and the state, which is given as trees. */
  public PutResponse put(PutRequest request, Map<String, Object> trees) {
    Map<String, byte[]> values = new LinkedHashMap<>();
    trees.forEach((key, tree) -> values.put(key, Packing.toArray(tree)));
    try {
      return send(request, values, held.of(request.getThreadId()));
    } catch (Errors.ValueNotHeld stale) {
      forget(request.getThreadId());
      return send(request, values, Map.of());
    }
  }

  private PutResponse send(
      PutRequest base, Map<String, byte[]> values, Map<Slot, HeldValue> sources) {
    var outgoing = new Outgoing(sources);
    PutRequest.Builder builder = base.toBuilder().setRequestId(Transport.randomId());
    Checkpoint.Builder checkpoint = builder.getCheckpointBuilder();
    values.forEach(
        (key, bytes) ->
            checkpoint.putValues(
                key, outgoing.add(new Slot(checkpoint.getNamespace(), key), bytes)));
    PutRequest request = builder.addAllDefinitions(outgoing.definitions).build();
    PutResponse response = transport.write(stub -> stub.put(request));
    held.remember(base.getThreadId(), outgoing.acknowledged(response.getValueIdPrefix()));
    return response;
  }

  public Stored get(GetRequest.Builder request) {
    Map<Slot, HeldValue> sources = held.of(request.getThreadId());
    GetResponse response =
        transport.read(stub -> stub.get(request.setSharing(sharing(sources)).build()));
    var incoming = new Incoming(sources.values(), response.getDefinitionsList());
    Checkpoint checkpoint = response.hasCheckpoint() ? response.getCheckpoint() : null;
    if (checkpoint != null) {
      remember(request.getThreadId(), checkpoint, incoming, sources);
    }
    return new Stored(checkpoint, incoming, response.getRevision(), response.getHeadId());
  }

  private void remember(
      String threadId, Checkpoint checkpoint, Incoming incoming, Map<Slot, HeldValue> known) {
    Map<Slot, HeldValue> fresh = new LinkedHashMap<>();
    checkpoint
        .getValuesMap()
        .forEach(
            (key, value) -> {
              var slot = new Slot(checkpoint.getNamespace(), key);
              HeldValue old = known.get(slot);
              if (value.hasId() && (old == null || !old.id.equals(value.getId()))) {
                // A copy of its own, so that it does not keep older values alive.
                byte[] bytes = incoming.bytes(value.getId()).toByteArray();
                // Only what is well formed can be cut, and this throws if it is not.
                Packing.unpack(incoming.bytes(value.getId()));
                fresh.put(slot, new HeldValue(value.getId(), bytes, Chunks.cut(bytes)));
              }
            });
    held.remember(threadId, fresh);
  }

  /** Newest first. Pages are fetched as the stream is read, and nothing is held in between. */
  public Stream<Stored> list(ListRequest first) {
    return Pages.stream(
        token -> {
          Map<Slot, HeldValue> sources = held.of(first.getThreadId());
          ListRequest request =
              first.toBuilder().setPageToken(token).setSharing(sharing(sources)).build();
          ListResponse page = transport.read(stub -> stub.list(request));
          var incoming = new Incoming(sources.values(), page.getDefinitionsList());
          return new Pages.Page<>(
              page.getCheckpointsList().stream()
                  .map(checkpoint -> new Stored(checkpoint, incoming, page.getRevision(), ""))
                  .toList(),
              page.getNextPageToken());
        });
  }

  private static Sharing sharing(Map<Slot, HeldValue> sources) {
    return Sharing.newBuilder()
        .addAllHeldIds(sources.values().stream().map(value -> value.id).toList())
        .build();
  }

  public void forget(String threadId) {
    held.forget(threadId);
  }
}
