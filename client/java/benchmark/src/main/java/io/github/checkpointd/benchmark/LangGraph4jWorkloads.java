package io.github.checkpointd.benchmark;

import static org.bsc.langgraph4j.action.AsyncEdgeAction.edge_async;
import static org.bsc.langgraph4j.action.AsyncNodeAction.node_async;

import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ToolExecutionResultMessage;
import dev.langchain4j.data.message.UserMessage;
import io.github.checkpointd.Client;
import io.github.checkpointd.MessageLibrary;
import io.github.checkpointd.langgraph4j.RemoteSaver;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.bsc.langgraph4j.CompileConfig;
import org.bsc.langgraph4j.GraphInput;
import org.bsc.langgraph4j.RunnableConfig;
import org.bsc.langgraph4j.StateGraph;
import org.bsc.langgraph4j.checkpoint.BaseCheckpointSaver;
import org.bsc.langgraph4j.checkpoint.Checkpoint;
import org.bsc.langgraph4j.checkpoint.FileSystemSaver;
import org.bsc.langgraph4j.langchain4j.serializer.std.LC4jStateSerializer;
import org.bsc.langgraph4j.serializer.StateSerializer;
import org.bsc.langgraph4j.state.AgentState;
import org.bsc.langgraph4j.state.Channels;

/** LangGraph4j, with LangChain4j's messages. */
record LangGraph4jWorkloads(
    BaseCheckpointSaver saver, StateSerializer<AgentState> serializer, Runnable closer)
    implements Workloads {
  static Workloads ours(String address) {
    Client client = Client.builder().address(address).messages(MessageLibrary.LANGCHAIN4J).build();
    var saver = new RemoteSaver(client);
    return new LangGraph4jWorkloads(saver, saver.serializer(AgentState::new), client::close);
  }

  /** As {@link AlibabaWorkloads#floor}. */
  static Workloads floor(String address) {
    var unused = new RemoteSaver(address);
    return new LangGraph4jWorkloads(
        new KeepsTheLast(), unused.serializer(AgentState::new), unused::close);
  }

  static Workloads stock(Path directory) {
    var serializer = new LC4jStateSerializer<>(AgentState::new);
    return new LangGraph4jWorkloads(
        new FileSystemSaver(directory, serializer), serializer, () -> {});
  }

  @Override
  public Graph chatAgent(int modelMillis, int toolMillis) throws Exception {
    return compile(
        new StateGraph<>(
                Map.of(MESSAGES, Channels.appenderWithDuplicate(ArrayList::new)), serializer)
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
                        ((AiMessage) Workloads.latest(state.data())).hasToolExecutionRequests()
                            ? "call"
                            : "end"),
                Map.of("call", "tool", "end", StateGraph.END)));
  }

  @Override
  public AiMessage model(Object latest) {
    if (latest instanceof ToolExecutionResultMessage result) {
      return AiMessage.from(Texts.answer(result.text()));
    }
    var search = ToolExecutionRequest.builder().id("call-" + UUID.randomUUID()).name("search");
    return AiMessage.from(
        search.arguments(Texts.arguments(((UserMessage) latest).singleText())).build());
  }

  @Override
  public ToolExecutionResultMessage tool(Object latest) {
    ToolExecutionRequest search = ((AiMessage) latest).toolExecutionRequests().get(0);
    return ToolExecutionResultMessage.from(search, Texts.result(search.arguments()));
  }

  @Override
  public Graph counter(int steps) throws Exception {
    return compile(
        new StateGraph<>(serializer)
            .addNode(
                "add_one", node_async(state -> Map.of(COUNT, Workloads.count(state.data()) + 1)))
            .addEdge(StateGraph.START, "add_one")
            .addConditionalEdges(
                "add_one",
                edge_async(state -> Workloads.count(state.data()) < steps ? "again" : "end"),
                Map.of("again", "add_one", "end", StateGraph.END)));
  }

  private Graph compile(StateGraph<AgentState> builder) throws Exception {
    var graph =
        builder.compile(
            CompileConfig.builder()
                .checkpointSaver(saver)
                .recursionLimit(Integer.MAX_VALUE)
                .build());
    return new Graph() {
      @Override
      public Map<String, Object> invoke(String threadId, Map<String, Object> input) {
        return graph.invoke(GraphInput.args(input), config(threadId)).orElseThrow().data();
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
    return UserMessage.from(text);
  }

  @Override
  public Object describe(Object message) {
    return message;
  }

  @Override
  public void close() {
    closer.run();
  }

  private static final class KeepsTheLast implements BaseCheckpointSaver {
    private final Map<String, Checkpoint> last = new ConcurrentHashMap<>();

    @Override
    public Collection<Checkpoint> list(RunnableConfig config) {
      return get(config).stream().toList();
    }

    @Override
    public Optional<Checkpoint> get(RunnableConfig config) {
      return Optional.ofNullable(last.get(threadId(config)));
    }

    @Override
    public RunnableConfig put(RunnableConfig config, Checkpoint checkpoint) {
      last.put(threadId(config), checkpoint);
      return config;
    }

    @Override
    public Tag release(RunnableConfig config) {
      throw new UnsupportedOperationException("No workload releases its thread");
    }
  }
}
