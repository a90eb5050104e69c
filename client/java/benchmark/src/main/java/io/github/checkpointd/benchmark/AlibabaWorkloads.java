package io.github.checkpointd.benchmark;

import static com.alibaba.cloud.ai.graph.action.AsyncEdgeAction.edge_async;
import static com.alibaba.cloud.ai.graph.action.AsyncNodeAction.node_async;

import com.alibaba.cloud.ai.graph.CompileConfig;
import com.alibaba.cloud.ai.graph.CompiledGraph;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.StateGraph;
import com.alibaba.cloud.ai.graph.checkpoint.BaseCheckpointSaver;
import com.alibaba.cloud.ai.graph.checkpoint.Checkpoint;
import com.alibaba.cloud.ai.graph.checkpoint.config.SaverConfig;
import com.alibaba.cloud.ai.graph.checkpoint.savers.postgresql.PostgresSaver;
import com.alibaba.cloud.ai.graph.serializer.StateSerializer;
import com.alibaba.cloud.ai.graph.state.strategy.AppendStrategy;
import com.alibaba.cloud.ai.graph.state.strategy.ReplaceStrategy;
import io.github.checkpointd.alibaba.RemoteSaver;
import java.net.URI;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.AssistantMessage.ToolCall;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage.ToolResponse;
import org.springframework.ai.chat.messages.UserMessage;

/** Spring AI Alibaba Graph, with Spring AI's messages. */
record AlibabaWorkloads(BaseCheckpointSaver saver, StateSerializer serializer, Runnable closer)
    implements Workloads {
  static Workloads ours(String address) {
    var saver = new RemoteSaver(address);
    return new AlibabaWorkloads(saver, saver.serializer(), saver::close);
  }

  /** With our serializer: the runtime copies its state through one even if nothing is saved. */
  static Workloads floor(String address) {
    var unused = new RemoteSaver(address);
    return new AlibabaWorkloads(new KeepsTheLast(), unused.serializer(), unused::close);
  }

  /** PostgresSaver fails to create its tables a second time. */
  static void createStockTables(URI database) throws SQLException {
    String url =
        "jdbc:postgresql://%s:%d%s"
            .formatted(database.getHost(), database.getPort(), database.getPath());
    try (var connection = DriverManager.getConnection(url, login(database)[0], login(database)[1]);
        var tables =
            connection
                .getMetaData()
                .getTables(null, connection.getSchema(), "graphcheckpoint", null)) {
      if (!tables.next()) {
        stock(database, true).close();
      }
    }
  }

  private static String[] login(URI database) {
    return (database.getUserInfo() + ":").split(":", -1);
  }

  static Workloads stock(URI database) {
    return stock(database, false);
  }

  private static Workloads stock(URI database, boolean createTables) {
    String[] login = login(database);
    var saver =
        PostgresSaver.builder()
            .host(database.getHost())
            .port(database.getPort())
            .database(database.getPath().substring(1))
            .user(login[0])
            .password(login[1])
            .stateSerializer(StateGraph.DEFAULT_JACKSON_SERIALIZER)
            .createTables(createTables)
            .build();
    return new AlibabaWorkloads(saver, StateGraph.DEFAULT_JACKSON_SERIALIZER, () -> {});
  }

  @Override
  public Graph chatAgent(int modelMillis, int toolMillis) throws Exception {
    return compile(
        new StateGraph(() -> Map.of(MESSAGES, new AppendStrategy()), serializer)
            .addNode(
                "model",
                node_async(state -> Workloads.reply(state.data(), this::model, modelMillis)))
            .addNode(
                "tool", node_async(state -> Workloads.reply(state.data(), this::tool, toolMillis)))
            .addEdge(StateGraph.START, "model")
            .addEdge("tool", "model")
            .addConditionalEdges(
                "model",
                edge_async(
                    state ->
                        ((AssistantMessage) Workloads.latest(state.data())).hasToolCalls()
                            ? "call"
                            : "end"),
                Map.of("call", "tool", "end", StateGraph.END)));
  }

  @Override
  public Message model(Object latest) {
    if (latest instanceof ToolResponseMessage result) {
      return new AssistantMessage(Texts.answer(result.getResponses().get(0).responseData()));
    }
    String arguments = Texts.arguments(((Message) latest).getText());
    var search = new ToolCall("call-" + UUID.randomUUID(), "function", "search", arguments);
    return AssistantMessage.builder().content("").toolCalls(List.of(search)).build();
  }

  @Override
  public Message tool(Object latest) {
    ToolCall search = ((AssistantMessage) latest).getToolCalls().get(0);
    var response = new ToolResponse(search.id(), search.name(), Texts.result(search.arguments()));
    return ToolResponseMessage.builder().responses(List.of(response)).build();
  }

  @Override
  public Graph counter(int steps) throws Exception {
    return compile(
        new StateGraph(() -> Map.of(COUNT, new ReplaceStrategy()), serializer)
            .addNode(
                "add_one", node_async(state -> Map.of(COUNT, Workloads.count(state.data()) + 1)))
            .addEdge(StateGraph.START, "add_one")
            .addConditionalEdges(
                "add_one",
                edge_async(state -> Workloads.count(state.data()) < steps ? "again" : "end"),
                Map.of("again", "add_one", "end", StateGraph.END)));
  }

  private Graph compile(StateGraph builder) throws Exception {
    var savers = SaverConfig.builder().register(saver).build();
    CompiledGraph graph =
        builder.compile(
            CompileConfig.builder().saverConfig(savers).recursionLimit(Integer.MAX_VALUE).build());
    return new Graph() {
      @Override
      public Map<String, Object> invoke(String threadId, Map<String, Object> input) {
        return graph.invoke(input, config(threadId)).orElseThrow().data();
      }

      @Override
      public Map<String, Object> state(String threadId) {
        return graph.stateOf(config(threadId)).map(shown -> shown.state().data()).orElse(Map.of());
      }

      @Override
      public List<Map<String, Object>> history(String threadId, int limit) {
        return graph.getStateHistory(config(threadId)).stream()
            .limit(limit)
            .map(shown -> shown.state().data())
            .toList();
      }
    };
  }

  private static RunnableConfig config(String threadId) {
    return RunnableConfig.builder().threadId(threadId).build();
  }

  @Override
  public Object userMessage(String text) {
    return new UserMessage(text);
  }

  @Override
  public Object describe(Object message) {
    if (message instanceof ToolResponseMessage result) {
      return result.getResponses();
    }
    List<?> calls = message instanceof AssistantMessage reply ? reply.getToolCalls() : List.of();
    return List.of(message.getClass(), ((Message) message).getText(), calls);
  }

  @Override
  public void close() {
    closer.run();
  }

  private static final class KeepsTheLast implements BaseCheckpointSaver {
    private final Map<Optional<String>, Checkpoint> last = new ConcurrentHashMap<>();

    @Override
    public Collection<Checkpoint> list(RunnableConfig config) {
      return get(config).stream().toList();
    }

    @Override
    public Optional<Checkpoint> get(RunnableConfig config) {
      return Optional.ofNullable(last.get(config.threadId()));
    }

    @Override
    public RunnableConfig put(RunnableConfig config, Checkpoint checkpoint) {
      last.put(config.threadId(), checkpoint);
      return config;
    }

    @Override
    public Tag release(RunnableConfig config) {
      throw new UnsupportedOperationException("No workload releases its thread");
    }
  }
}
