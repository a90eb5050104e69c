package io.github.checkpointd.internal.memory;

import com.google.common.collect.Lists;
import com.google.common.primitives.Floats;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.internal.Times;
import io.github.checkpointd.internal.session.Pages;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.CheckpointServiceGrpc.CheckpointServiceBlockingStub;
import io.github.checkpointd.v1.DeleteNamespaceRequest;
import io.github.checkpointd.v1.DeleteNamespaceResponse;
import io.github.checkpointd.v1.Embedding;
import io.github.checkpointd.v1.GetItemsRequest;
import io.github.checkpointd.v1.ItemKey;
import io.github.checkpointd.v1.ItemWrite;
import io.github.checkpointd.v1.ListNamespacesRequest;
import io.github.checkpointd.v1.MemoryServiceGrpc;
import io.github.checkpointd.v1.MemoryServiceGrpc.MemoryServiceBlockingStub;
import io.github.checkpointd.v1.SearchItemsRequest;
import io.github.checkpointd.v1.WriteItemsRequest;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.function.Function;
import java.util.stream.Stream;

/** The calls of MemoryService. They name no generated class, since the jar renames those. */
public final class Memory {
  /** An item as it was read. It has a score only in a search by meaning. */
  public record Item(
      List<String> namespace,
      String key,
      Map<String, Object> value,
      long revision,
      Instant createdAt,
      Instant updatedAt,
      boolean expires,
      double score) {}

  /** Its count includes what has expired and is not yet swept. */
  public record Namespace(List<String> labels, long itemCount) {}

  private static final int KEYS_IN_A_REQUEST = 500;
  private static final int LARGEST_PAGE = 10_000;

  private final Connection connection;

  public Memory(Connection connection) {
    this.connection = connection;
  }

  /** It restarts the item's time to live. */
  public Optional<Item> get(List<String> namespace, String key) {
    return get(List.of(place(namespace, key))).findFirst();
  }

  /** Restarts their times to live. */
  public void refresh(List<Item> items) {
    var places = items.stream().filter(Item::expires).map(it -> place(it.namespace(), it.key()));
    Lists.partition(places.toList(), KEYS_IN_A_REQUEST).forEach(this::get);
  }

  private Stream<Item> get(List<ItemKey> places) {
    var request = GetItemsRequest.newBuilder().addAllKeys(places).setRefresh(true).build();
    return connection.read(stub -> service(stub).getItems(request)).getItemsList().stream()
        .filter(item -> item.getRevision() != 0)
        .map(Memory::item);
  }

  /**
   * Gives the item's new revision.
   *
   * @param embed gives the vectors of the value, once that has been checked
   */
  public long put(
      List<String> namespace,
      String key,
      Map<String, Object> value,
      Optional<Duration> ttl,
      Function<Map<String, Object>, List<float[]>> embed,
      OptionalLong expectedRevision) {
    ItemKey place = place(namespace, key);
    var write = ItemWrite.newBuilder();
    var item = write.getPutBuilder().addAllNamespace(place.getNamespaceList()).setKey(key);
    item.setValue(JsonMaps.write("value", value));
    ttl.map(Times::toProto).ifPresent(item::setTtl);
    embed.apply(value).forEach(vector -> item.addEmbeddings(embedding(vector)));
    return write(write, expectedRevision);
  }

  /** Says whether there was such an item. */
  public boolean delete(List<String> namespace, String key, OptionalLong expectedRevision) {
    return write(ItemWrite.newBuilder().setDelete(place(namespace, key)), expectedRevision) != 0;
  }

  private long write(ItemWrite.Builder write, OptionalLong expectedRevision) {
    expectedRevision.ifPresent(write::setExpectedRevision);
    var request =
        WriteItemsRequest.newBuilder().setRequestId(Connection.randomId()).addWrites(write).build();
    return connection.write(stub -> service(stub).writeItems(request)).getRevisions(0);
  }

  /** The newest write first, or else the nearest to the query. It restarts no time to live. */
  public Stream<Item> search(
      List<String> prefix, Map<String, ?> filter, Optional<float[]> query, int offset, int limit) {
    var request = SearchItemsRequest.newBuilder().addAllPrefix(labels(prefix));
    request.setFilter(JsonMaps.write("filter", filter));
    request.setOffset(offset).setPageSize(Math.min(limit, LARGEST_PAGE));
    query.map(Memory::embedding).ifPresent(request::setQuery);
    return Pages.stream(
            token -> {
              request.setPageToken(token);
              var page = connection.read(stub -> service(stub).searchItems(request.build()));
              return new Pages.Page<>(page.getItemsList(), page.getNextPageToken());
            })
        .limit(limit)
        .map(Memory::item);
  }

  /** Those that are under the prefix, in which no label is special. */
  public Stream<Namespace> namespaces(List<String> prefix) {
    var request = ListNamespacesRequest.newBuilder().addAllPrefix(labels(prefix));
    request.setPageSize(LARGEST_PAGE);
    return Pages.stream(
            token -> {
              request.setPageToken(token);
              var page = connection.read(stub -> service(stub).listNamespaces(request.build()));
              return new Pages.Page<>(page.getNamespacesList(), page.getNextPageToken());
            })
        .map(row -> new Namespace(List.copyOf(row.getLabelsList()), row.getItemCount()))
        .filter(row -> row.labels().subList(0, prefix.size()).equals(prefix));
  }

  /** Gives the count of the items that went. */
  public long deleteNamespace(List<String> prefix, boolean allowAll) {
    var request = DeleteNamespaceRequest.newBuilder().addAllPrefix(labels(prefix));
    request.setAllowAll(allowAll);
    long total = 0;
    DeleteNamespaceResponse part;
    do {
      request.setRequestId(Connection.randomId());
      part = connection.write(stub -> service(stub).deleteNamespace(request.build()));
      total += part.getDeletedItems();
    } while (part.getHasMore());
    return total;
  }

  /** The stub's channel has the token and the timing, and its options have the deadline. */
  private static MemoryServiceBlockingStub service(CheckpointServiceBlockingStub stub) {
    return MemoryServiceGrpc.newBlockingStub(stub.getChannel())
        .withDeadline(stub.getCallOptions().getDeadline());
  }

  private static ItemKey place(List<String> namespace, String key) {
    if (key == null) {
      throw new InvalidArgumentException("The key is null.");
    }
    return ItemKey.newBuilder().addAllNamespace(labels(namespace)).setKey(key).build();
  }

  private static List<String> labels(List<String> namespace) {
    if (namespace == null || namespace.stream().anyMatch(Objects::isNull)) {
      throw new InvalidArgumentException("The namespace, or one of its labels, is null.");
    }
    return namespace;
  }

  private static Embedding embedding(float[] vector) {
    return Embedding.newBuilder().addAllValues(Floats.asList(vector)).build();
  }

  private static Item item(io.github.checkpointd.v1.Item stored) {
    return new Item(
        List.copyOf(stored.getNamespaceList()),
        stored.getKey(),
        JsonMaps.read(stored.getValue()),
        stored.getRevision(),
        Times.instant(stored.getCreateTime()),
        Times.instant(stored.getUpdateTime()),
        stored.hasTtl(),
        stored.getScore());
  }
}
