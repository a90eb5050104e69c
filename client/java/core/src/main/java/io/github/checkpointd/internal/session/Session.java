package io.github.checkpointd.internal.session;

import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.LimitExceededException;
import io.github.checkpointd.internal.encoding.Packing;
import io.github.checkpointd.internal.session.ThreadCache.Slot;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.internal.transport.Statuses;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.GetResponse;
import io.github.checkpointd.v1.GetServerInfoRequest;
import io.github.checkpointd.v1.GetServerInfoResponse;
import io.github.checkpointd.v1.ListRequest;
import io.github.checkpointd.v1.ListResponse;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.PutResponse;
import io.github.checkpointd.v1.Sharing;
import io.github.checkpointd.v1.Value;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Stream;

/** The calls Put, Get and List. They move only the bytes that the other side lacks. */
public final class Session {
  /**
   * A checkpoint as it was read. It is null if a Get found none, and only a Get fills in the head.
   */
  public record Stored(Checkpoint checkpoint, Incoming values, long revision, String headId) {}

  private static final long LARGE = 1 << 20;

  public final Unanswered unanswered;

  private final Connection connection;
  private final ValueCache cache;
  // Only a checkpoint above this size is worth a question to the server.
  private volatile long acceptedBytes = LARGE;
  private volatile boolean isUpgraded;

  public Session(Connection connection, long cacheBytes) {
    this.connection = connection;
    this.unanswered = new Unanswered(connection);
    this.cache = new ValueCache(cacheBytes);
  }

  public static Value whole(Object tree) {
    return Value.newBuilder().setData(Packing.pack(tree)).build();
  }

  /** The request has everything but its id and the state, which is given as trees. */
  public PutResponse put(PutRequest request, Map<String, Object> trees) {
    if (request.getChanges().getFixedLabelsCount() > 0 && !isUpgraded()) {
      throw new CheckpointdException(
          "Fixed labels need a newer server than the one at %s, or its store needs `checkpointd upgrade`. Nothing was stored."
              .formatted(connection.address()));
    }
    requireRoom(trees.values().stream().mapToLong(Packing::minimumSize).sum());
    Map<String, byte[]> values = new LinkedHashMap<>();
    trees.forEach((key, tree) -> values.put(key, Packing.toArray(tree)));
    requireRoom(values.values().stream().mapToLong(bytes -> bytes.length).sum());
    try {
      return send(request, values, cache.of(request.getThreadId()).blobs());
    } catch (Statuses.ValueNotHeld stale) {
      forget(request.getThreadId());
      return send(request, values, Map.of());
    }
  }

  /** A refusal asks each time, because the server may have been given a higher limit. */
  private void requireRoom(long size) {
    if (size <= acceptedBytes) {
      return;
    }
    long max = serverInfo().getMaxCheckpointBytes();
    acceptedBytes = max;
    if (size > max) {
      throw new LimitExceededException(
          "The values of this checkpoint take at least %d bytes, and the server accepts %d. Keep large data elsewhere and store a reference to it, or raise the server's limit."
              .formatted(size, max),
          "checkpoint size",
          max);
    }
  }

  /** Whether no replica ignores a field that came after release 0.1.0. */
  public boolean isUpgraded() {
    if (!isUpgraded) {
      isUpgraded = serverInfo().getFormat() >= 2;
    }
    return isUpgraded;
  }

  private GetServerInfoResponse serverInfo() {
    try {
      return connection.read(stub -> stub.getServerInfo(GetServerInfoRequest.getDefaultInstance()));
    } catch (CheckpointdException e) {
      if (!Statuses.isUnimplemented(e)) {
        throw e;
      }
      return GetServerInfoResponse.newBuilder().setMaxCheckpointBytes(Long.MAX_VALUE).build();
    }
  }

  private PutResponse send(PutRequest base, Map<String, byte[]> values, Map<Slot, Blob> sources) {
    var outgoing = new Outgoing(sources);
    PutRequest.Builder builder = base.toBuilder().setRequestId(Connection.randomId());
    Checkpoint.Builder checkpoint = builder.getCheckpointBuilder();
    values.forEach(
        (key, bytes) ->
            checkpoint.putValues(
                key, outgoing.add(new Slot(checkpoint.getNamespace(), key), bytes)));
    PutRequest request = builder.addAllDefinitions(outgoing.definitions).build();
    PutResponse response =
        unanswered.write(request.getThreadId(), request.getRequestId(), stub -> stub.put(request));
    cache.remember(base.getThreadId(), outgoing.acknowledged(response.getValueIdPrefix()));
    return response;
  }

  public Stored get(GetRequest.Builder request) {
    Map<Slot, Blob> sources = cache.of(request.getThreadId()).blobs();
    GetResponse response =
        connection.read(stub -> stub.get(request.setSharing(sharing(sources)).build()));
    var incoming = new Incoming(sources.values(), response.getDefinitionsList());
    Checkpoint checkpoint = response.hasCheckpoint() ? response.getCheckpoint() : null;
    if (checkpoint != null) {
      remember(request.getThreadId(), checkpoint, incoming, sources);
    }
    return new Stored(checkpoint, incoming, response.getRevision(), response.getHeadId());
  }

  private void remember(
      String threadId, Checkpoint checkpoint, Incoming incoming, Map<Slot, Blob> known) {
    Map<Slot, Blob> fresh = new LinkedHashMap<>();
    checkpoint
        .getValuesMap()
        .forEach(
            (key, value) -> {
              var slot = new Slot(checkpoint.getNamespace(), key);
              Blob old = known.get(slot);
              if (value.hasId() && (old == null || !old.id.equals(value.getId()))) {
                // The blob gets its own copy of the bytes, so that older values can be freed.
                byte[] bytes = incoming.bytes(value.getId()).toByteArray();
                // Only a well-formed value can be cut into chunks. Unpacking throws for any other.
                Packing.unpack(incoming.bytes(value.getId()));
                fresh.put(slot, new Blob(value.getId(), bytes, Chunks.cut(bytes)));
              }
            });
    cache.remember(threadId, fresh);
  }

  /** Lists the newest first. Each page is fetched when the stream reaches it. */
  public Stream<Stored> list(ListRequest first) {
    return Pages.stream(
        token -> {
          Map<Slot, Blob> sources = cache.of(first.getThreadId()).blobs();
          ListRequest request =
              first.toBuilder().setPageToken(token).setSharing(sharing(sources)).build();
          ListResponse page = connection.read(stub -> stub.list(request));
          var incoming = new Incoming(sources.values(), page.getDefinitionsList());
          return new Pages.Page<>(
              page.getCheckpointsList().stream()
                  .map(checkpoint -> new Stored(checkpoint, incoming, page.getRevision(), ""))
                  .toList(),
              page.getNextPageToken());
        });
  }

  private static Sharing sharing(Map<Slot, Blob> sources) {
    return Sharing.newBuilder()
        .addAllHeldIds(sources.values().stream().map(value -> value.id).toList())
        .build();
  }

  public void forget(String threadId) {
    cache.forget(threadId);
  }
}
