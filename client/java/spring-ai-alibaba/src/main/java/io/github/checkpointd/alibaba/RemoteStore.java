package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.store.NamespaceListRequest;
import com.alibaba.cloud.ai.graph.store.Store;
import com.alibaba.cloud.ai.graph.store.StoreItem;
import com.alibaba.cloud.ai.graph.store.StoreSearchRequest;
import com.alibaba.cloud.ai.graph.store.StoreSearchResult;
import io.github.checkpointd.Client;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.Versioned;
import io.github.checkpointd.internal.memory.Memory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;

/**
 * Keeps the long-term memory of Spring AI Alibaba in checkpointd, where other languages read it
 * too. Share one between graphs and threads.
 */
public final class RemoteStore implements Store {
  /** An item, and the cosine of its nearest vector. */
  public record Match(StoreItem item, double score) {}

  /** The options of a store. */
  public static final class Options {
    private Optional<Duration> ttl = Optional.empty();
    private Function<List<String>, List<float[]>> embed;
    private List<String> fields = List.of();

    private Options() {}

    /** How long an item that this store puts lives after its last write or read. */
    public Options ttl(Duration ttl) {
      if (ttl.isNegative() || ttl.isZero()) {
        throw new InvalidArgumentException("An item's ttl must be above zero. Unset is for ever.");
      }
      this.ttl = Optional.of(ttl);
      return this;
    }

    /**
     * Embeds the text in these fields of each value, for {@link RemoteStore#searchByMeaning}. Dots
     * lead into nested maps.
     *
     * @param embed such as {@code embeddingModel::embed}
     */
    public Options index(Function<List<String>, List<float[]>> embed, String... fields) {
      if (fields.length == 0) {
        throw new InvalidArgumentException("An index needs the fields whose text it embeds.");
      }
      this.embed = Objects.requireNonNull(embed, "embed");
      this.fields = List.of(fields);
      return this;
    }
  }

  private final Memory memory;
  private final Options options = new Options();

  public RemoteStore(Client client) {
    this(client, options -> {});
  }

  public RemoteStore(Client client, Consumer<Options> options) {
    this.memory = new Memory(Connections.of(client));
    options.accept(this.options);
  }

  /** The server sets the item's times. */
  @Override
  public void putItem(StoreItem item) {
    put(item, OptionalLong.empty());
  }

  /**
   * Puts only if the item is at this revision, where 0 means no item, and gives its new one.
   *
   * @throws io.github.checkpointd.ConflictException if it is at another
   */
  public long putItem(StoreItem item, long expectedRevision) {
    return put(item, OptionalLong.of(expectedRevision));
  }

  private long put(StoreItem item, OptionalLong when) {
    return memory.put(
        item.getNamespace(), item.getKey(), item.getValue(), options.ttl, this::vectors, when);
  }

  @Override
  public Optional<StoreItem> getItem(List<String> namespace, String key) {
    return getVersioned(namespace, key).map(Versioned::value);
  }

  public Optional<Versioned<StoreItem>> getVersioned(List<String> namespace, String key) {
    return memory.get(namespace, key).map(it -> new Versioned<>(item(it), it.revision()));
  }

  @Override
  public boolean deleteItem(List<String> namespace, String key) {
    return memory.delete(namespace, key, OptionalLong.empty());
  }

  /** With a condition, as in {@link #putItem(StoreItem, long)}. */
  public boolean deleteItem(List<String> namespace, String key, long expectedRevision) {
    return memory.delete(namespace, key, OptionalLong.of(expectedRevision));
  }

  /** Erases a namespace with all below it, and gives the count of their items. */
  public long deleteNamespace(List<String> prefix) {
    if (prefix != null && prefix.isEmpty()) {
      throw new InvalidArgumentException("The prefix is empty. To erase everything, call clear.");
    }
    return memory.deleteNamespace(prefix, false);
  }

  /**
   * The newest write comes first, unless there are sort fields. For the total count it reads all
   * that match the namespace and the filter.
   */
  @Override
  public StoreSearchResult searchItems(StoreSearchRequest request) {
    var all =
        memory.search(
            request.getNamespace(), request.getFilter(), Optional.empty(), 0, Integer.MAX_VALUE);
    var count = new AtomicLong();
    List<Memory.Item> page = new ArrayList<>();
    ItemSearch.apply(request, all)
        .forEachOrdered(
            item -> {
              if (count.getAndIncrement() >= request.getOffset()
                  && page.size() < request.getLimit()) {
                page.add(item);
              }
            });
    memory.refresh(page);
    List<StoreItem> items = new ArrayList<>(page.stream().map(RemoteStore::item).toList());
    return StoreSearchResult.of(items, count.get(), request.getOffset(), request.getLimit());
  }

  /** The items that are nearest to the request's query, of those that have a vector. */
  public List<Match> searchByMeaning(StoreSearchRequest request) {
    if (options.embed == null) {
      throw new InvalidArgumentException(
          "A search by meaning needs an index: new RemoteStore(client, it -> it.index(model::embed, \"text\")).");
    }
    String query = request.getQuery();
    if (query == null || query.isBlank() || !request.getSortFields().isEmpty()) {
      throw new InvalidArgumentException("A search by meaning needs a query, and no sort fields.");
    }
    List<Memory.Item> page =
        memory
            .search(
                request.getNamespace(),
                request.getFilter(),
                Optional.of(embed(List.of(query)).get(0)),
                request.getOffset(),
                request.getLimit())
            .toList();
    memory.refresh(page);
    return page.stream().map(it -> new Match(item(it), it.score())).toList();
  }

  /** As in the runtime's stores, labels are joined by "/", and ancestors are listed too. */
  @Override
  public List<String> listNamespaces(NamespaceListRequest request) {
    int depth = request.getMaxDepth() == -1 ? Integer.MAX_VALUE : request.getMaxDepth();
    return memory
        .namespaces(request.getNamespace())
        .map(Memory.Namespace::labels)
        .flatMap(
            labels ->
                IntStream.rangeClosed(1, Math.min(depth, labels.size()))
                    .mapToObj(end -> String.join("/", labels.subList(0, end))))
        .distinct()
        .sorted()
        .skip(request.getOffset())
        .limit(request.getLimit())
        .toList();
  }

  /** Erases all of the tenant's long-term memory, whichever application wrote it. */
  @Override
  public void clear() {
    memory.deleteNamespace(List.of(), true);
  }

  /** It counts an item that has expired until the server has swept it. */
  @Override
  public long size() {
    return memory.namespaces(List.of()).mapToLong(Memory.Namespace::itemCount).sum();
  }

  @Override
  public boolean isEmpty() {
    return memory.search(List.of(), Map.of(), Optional.empty(), 0, 1).findAny().isEmpty();
  }

  private List<float[]> vectors(Map<String, Object> value) {
    List<String> texts = new ArrayList<>();
    for (String field : options.fields) {
      Object found = value;
      for (String key : field.split("\\.")) {
        found = found instanceof Map<?, ?> map ? map.get(key) : null;
      }
      if (found instanceof String text && !text.isEmpty()) {
        texts.add(text);
      }
    }
    return texts.isEmpty() ? List.of() : embed(texts);
  }

  private List<float[]> embed(List<String> texts) {
    List<float[]> vectors = options.embed.apply(texts);
    if (vectors.size() != texts.size()) {
      throw new InvalidArgumentException(
          "The embedding function gave %d vectors for %d texts."
              .formatted(vectors.size(), texts.size()));
    }
    return vectors;
  }

  private static StoreItem item(Memory.Item stored) {
    return new StoreItem(
        stored.namespace(),
        stored.key(),
        stored.value(),
        stored.createdAt().toEpochMilli(),
        stored.updatedAt().toEpochMilli());
  }
}
