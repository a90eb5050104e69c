package io.github.checkpointd.alibaba;

import static com.alibaba.cloud.ai.graph.action.AsyncNodeAction.node_async;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.alibaba.cloud.ai.graph.CompileConfig;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.StateGraph;
import com.alibaba.cloud.ai.graph.checkpoint.config.SaverConfig;
import com.alibaba.cloud.ai.graph.store.NamespaceListRequest;
import com.alibaba.cloud.ai.graph.store.Store;
import com.alibaba.cloud.ai.graph.store.StoreItem;
import com.alibaba.cloud.ai.graph.store.StoreSearchRequest;
import com.alibaba.cloud.ai.graph.store.stores.MemoryStore;
import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.LimitExceededException;
import io.github.checkpointd.testing.Server;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class StoreTest {
  private final Client client = Client.connect(Server.shared().address());
  private final RemoteStore store = new RemoteStore(client);
  private final List<String> own = List.of(Server.newThreadId());

  @AfterEach
  void close() {
    client.close();
  }

  private StoreItem item(String key, Object value) {
    return StoreItem.of(own, key, Map.of("v", value));
  }

  private StoreSearchRequest.Builder search() {
    return StoreSearchRequest.builder().namespace(own);
  }

  private List<String> keys(StoreSearchRequest.Builder request) {
    return store.searchItems(request.build()).getItems().stream().map(StoreItem::getKey).toList();
  }

  @Test
  void randomCallsGiveWhatTheRuntimesOwnStoreGives() throws Exception {
    try (var server = new Server();
        var alone = Client.connect(server.address())) {
      Store ours = new RemoteStore(alone);
      Store stock = new MemoryStore();
      var random = new Random(16);
      for (int step = 0; step < 400; step++) {
        Function<Store, Object> call = randomCall(random);
        assertThat(call.apply(ours)).as("step %d", step).isEqualTo(call.apply(stock));
      }
      assertThat(ours.size()).isPositive();
      ours.clear();
      assertThat(ours.isEmpty()).isTrue();
    }
  }

  private static Function<Store, Object> randomCall(Random random) {
    List<String> labels = List.of("a", "ab", "*", "用户");
    List<String> namespace =
        random.ints(random.nextInt(1, 3), 0, labels.size()).mapToObj(labels::get).toList();
    List<String> prefix = namespace.subList(0, random.nextInt(namespace.size() + 1));
    String key = "Key" + random.nextInt(3);
    Map<String, Object> value =
        Map.of("n", random.nextInt(12), "text", random.nextBoolean() ? "Green Tea" : "coffee");
    var search = StoreSearchRequest.builder().namespace(prefix).offset(random.nextInt(2));
    search.query(List.of("", "TEA", "key1").get(random.nextInt(3))).limit(random.nextInt(1, 6));
    search.filter(random.nextBoolean() ? Map.of() : Map.of("text", value.get("text")));
    search.sortFields(List.of("n", "namespace", "key")).ascending(random.nextBoolean());
    var listing = NamespaceListRequest.builder().namespace(prefix).maxDepth(random.nextInt(-1, 3));
    listing.offset(random.nextInt(2)).limit(random.nextInt(1, 20));
    return switch (random.nextInt(8)) {
      case 0 -> it -> it.deleteItem(namespace, key);
      case 1 -> it -> it.getItem(namespace, key).map(found -> List.of(found, found.getValue()));
      case 2 -> it -> it.listNamespaces(listing.build());
      case 3, 4 ->
          it -> {
            var found = it.searchItems(search.build());
            return List.of(found.getItems(), found.getTotalCount(), found.hasMore());
          };
      default ->
          it -> {
            it.putItem(StoreItem.of(namespace, key, value));
            return List.of(it.size(), it.isEmpty());
          };
    };
  }

  @Test
  void theNewestComesFirstAndNumbersOfAnyTypeSortAsNumbers() {
    List.<Object>of(10, "text", 9.5, 1L << 40).forEach(v -> store.putItem(item("" + v, v)));
    long createdAt = store.getItem(own, "10").orElseThrow().getCreatedAt();
    store.putItem(item("10", 10));
    assertThat(store.getItem(own, "10").orElseThrow().getCreatedAt()).isEqualTo(createdAt);
    String large = "" + (1L << 40);
    assertThat(keys(search())).containsExactly("10", large, "9.5", "text");
    assertThat(keys(search().sortFields(List.of("v")))).containsExactly("9.5", "10", large, "text");
    assertThat(keys(search().filter(Map.of("v", Map.of("$lt", 10))))).containsExactly("9.5");
    assertThat(store.deleteNamespace(own)).isEqualTo(4);
  }

  @Test
  void aSearchGoesOnOverTheServersPages() {
    IntStream.range(0, 8).forEach(at -> store.putItem(item("" + at, "x".repeat(1 << 20))));
    var found = store.searchItems(search().offset(7).build());
    assertThat(found.getTotalCount()).isEqualTo(8);
    assertThat(found.getItems()).map(StoreItem::getKey).containsExactly("0");
  }

  @Test
  void racingConditionalIncrementsLoseNone() throws Exception {
    long first = store.putItem(item("count", 0), 0);
    Callable<Void> increment =
        () -> {
          while (true) {
            var read = store.getVersioned(own, "count").orElseThrow();
            try {
              int count = (Integer) read.value().getValue().get("v");
              store.putItem(item("count", count + 1), read.revision());
              return null;
            } catch (ConflictException overtaken) {
              assertThat(overtaken.revision()).isGreaterThan(read.revision());
            }
          }
        };
    var pool = Executors.newFixedThreadPool(4);
    for (var done : pool.invokeAll(Stream.generate(() -> increment).limit(40).toList())) {
      done.get();
    }
    pool.shutdown();
    assertThatExceptionOfType(ConflictException.class)
        .isThrownBy(() -> store.deleteItem(own, "count", first));
    var last = store.getVersioned(own, "count").orElseThrow();
    assertThat(last.value().getValue()).isEqualTo(Map.of("v", 40));
    assertThat(store.deleteItem(own, "count", last.revision())).isTrue();
  }

  @Test
  void anItemExpires() {
    new RemoteStore(client, it -> it.ttl(Duration.ofMillis(1))).putItem(item("brief", 1));
    new RemoteStore(client, it -> it.ttl(Duration.ofHours(1))).putItem(item("long", 1));
    store.putItem(item("for ever", 1));
    assertThat(keys(search())).containsExactly("for ever", "long");
  }

  @Test
  void badInputGetsAClearErrorAndStoresNothing() {
    Map<String, Object> cycle = new HashMap<>();
    cycle.put("again", cycle);
    var nan = new RemoteStore(client, it -> it.index(t -> List.of(new float[] {0f / 0}), "v"));
    var withNull = new ArrayList<>(own);
    withNull.add(null);
    Map<String, Runnable> calls = new HashMap<>();
    calls.put("label.*empty", () -> store.putItem(StoreItem.of(List.of(""), "k", Map.of())));
    calls.put("namespace.*(empty|label)", () -> store.getItem(List.of(), "k"));
    calls.put("labels, is null", () -> store.getItem(withNull, "k"));
    calls.put("key is null", () -> store.deleteItem(own, null));
    calls.put("value is null", () -> store.putItem(StoreItem.of(own, "k", null)));
    calls.put("not JSON.*v.*Instant", () -> store.putItem(item("k", List.of(Instant.EPOCH))));
    calls.put("not JSON.*NaN", () -> store.putItem(item("k", Double.NaN)));
    calls.put("not JSON.*key", () -> store.putItem(item("k", Map.of(1, 2))));
    calls.put("not JSON.*itself", () -> store.putItem(item("k", cycle)));
    calls.put("surrogate", () -> store.putItem(item("k", "\ud800")));
    calls.put("NaN.*embedding function", () -> nan.putItem(item("k", "text")));
    calls.put("NaN|finite", () -> nan.searchByMeaning(search().query("text").build()));
    calls.put("\\$like", () -> keys(search().filter(Map.of("v", Map.of("$like", 1)))));
    calls.put("needs an index", () -> store.searchByMeaning(search().query("text").build()));
    calls.put("call clear", () -> store.deleteNamespace(List.of()));
    calls.forEach(
        (words, call) ->
            assertThatThrownBy(call::run, words)
                .isInstanceOf(InvalidArgumentException.class)
                .hasMessageFindingMatch(words));
    assertThatExceptionOfType(LimitExceededException.class)
        .isThrownBy(() -> store.putItem(item("k", "x".repeat(5 << 20))));
    assertThat(keys(search())).isEmpty();
  }

  @Test
  @SuppressWarnings("deprecation")
  void aNodeRecallsInANewThreadWhatItStoredInAnother() throws Exception {
    var saver = new RemoteSaver(client);
    var graph =
        new StateGraph(Map::of, saver.serializer())
            .addNode(
                "recall",
                node_async(
                    state -> {
                      boolean known = state.getStore().getItem(own, "drink").isPresent();
                      state.getStore().putItem(item("drink", "tea"));
                      return Map.of("known", known);
                    }))
            .addEdge(StateGraph.START, "recall")
            .addEdge("recall", StateGraph.END)
            .compile(
                CompileConfig.builder()
                    .saverConfig(SaverConfig.builder().register(saver).build())
                    .store(store)
                    .build());
    for (boolean known : List.of(false, true)) {
      var config = RunnableConfig.builder().threadId(Server.newThreadId()).build();
      assertThat(graph.invoke(Map.of(), config).orElseThrow().data()).containsEntry("known", known);
    }
  }
}
