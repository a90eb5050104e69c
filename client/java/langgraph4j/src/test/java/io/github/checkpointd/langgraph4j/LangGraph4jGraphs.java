package io.github.checkpointd.langgraph4j;

import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ToolExecutionResultMessage;
import dev.langchain4j.data.message.UserMessage;
import io.github.checkpointd.Client;
import io.github.checkpointd.Options;
import io.github.checkpointd.testing.Driver;
import io.github.checkpointd.testing.Graphs;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.bsc.langgraph4j.CompileConfig;
import org.bsc.langgraph4j.CompiledGraph;
import org.bsc.langgraph4j.GraphInput;
import org.bsc.langgraph4j.RunnableConfig;
import org.bsc.langgraph4j.StateGraph;
import org.bsc.langgraph4j.action.AsyncNodeActionWithConfig;
import org.bsc.langgraph4j.checkpoint.BaseCheckpointSaver;
import org.bsc.langgraph4j.checkpoint.Checkpoint;
import org.bsc.langgraph4j.checkpoint.MemorySaver;
import org.bsc.langgraph4j.state.AgentState;
import org.bsc.langgraph4j.state.Channel;
import org.bsc.langgraph4j.state.Channels;
import org.bsc.langgraph4j.state.StateSnapshot;

public final class LangGraph4jGraphs extends Graphs<RunnableConfig> {
  private RemoteSaver saver;

  public LangGraph4jGraphs() {}

  @Override
  public Graphs<RunnableConfig> connect(Client client, Consumer<Options.Saver> options) {
    saver = new RemoteSaver(client, options);
    checkpointer = saver;
    return this;
  }

  @Override
  public boolean stockSerializerTakesMessages() {
    return false;
  }

  @Override
  public RemoteSaver saver() {
    return saver;
  }

  @Override
  public Object stockSaver() {
    return new MemorySaver();
  }

  @Override
  public void put(RunnableConfig config, Map<String, Object> state, String node, String next)
      throws Exception {
    var checkpoint = Checkpoint.builder().state(state).nodeId(node).nextNodeId(next).build();
    ((BaseCheckpointSaver) checkpointer).put(config, checkpoint);
  }

  @SuppressWarnings("unchecked")
  CompiledGraph<AgentState> build(Chain chain) throws Exception {
    Map<String, Channel<?>> channels = new HashMap<>();
    APPENDED.forEach(key -> channels.put(key, Channels.appenderWithDuplicate(ArrayList::new)));
    StateGraph<AgentState> graph =
        chain.stockSerializer
            ? new StateGraph<>(channels, AgentState::new)
            : new StateGraph<>(channels, saver.serializer(AgentState::new));
    List<String> previous = List.of(StateGraph.START);
    for (var node : chain.nodes.entrySet()) {
      String name = node.getKey();
      List<String> names = List.of(name);
      if (node.getValue() instanceof Parallel parallel) {
        names = parallel.names();
        for (String each : names) {
          AsyncNodeActionWithConfig<AgentState> action =
              (state, config) -> CompletableFuture.completedFuture(Map.of("log", List.of(each)));
          graph.addNode(each, action);
        }
      } else if (node.getValue() instanceof Node) {
        AsyncNodeActionWithConfig<AgentState> action =
            (state, config) -> chain.run(name, state.data(), config);
        graph.addNode(name, action);
      } else {
        graph.addNode(name, build((Chain) node.getValue()));
      }
      for (String from : previous) {
        for (String to : names) {
          graph.addEdge(from, to);
        }
      }
      previous = names;
    }
    return graph
        .addEdge(previous.get(0), StateGraph.END)
        .compile(
            CompileConfig.builder()
                .checkpointSaver((BaseCheckpointSaver) chain.checkpointer)
                .interruptsBefore(chain.pauseBefore)
                .interruptsAfter(chain.pauseBeforeEdgeOf)
                .interruptBeforeEdge(!chain.pauseBeforeEdgeOf.isEmpty())
                .releaseThread(chain.releases)
                .build());
  }

  @Override
  protected Graph<RunnableConfig> compile(Chain chain) throws Exception {
    CompiledGraph<AgentState> graph = build(chain);
    if (chain.isDescribed) {
      saver.describe(graph);
    }
    return new Graph<>() {
      @Override
      public Map<String, Object> start(Map<String, Object> input, RunnableConfig config) {
        return graph.invoke(GraphInput.args(input), config).orElseThrow().data();
      }

      @Override
      public Map<String, Object> resume(RunnableConfig config) {
        return graph.invoke(GraphInput.resume(), config).orElseThrow().data();
      }

      @Override
      public Streaming stream(
          Map<String, Object> input,
          RunnableConfig config,
          Executor executor,
          Consumer<String> reader) {
        var outputs = graph.stream(input, config);
        Runnable read = () -> outputs.forEach(output -> reader.accept(output.node()));
        return new Streaming(
            CompletableFuture.runAsync(read, executor), () -> outputs.cancel(true));
      }

      @Override
      public Snapshot<RunnableConfig> state(RunnableConfig config) {
        return snapshot(graph.getState(config));
      }

      @Override
      public List<Snapshot<RunnableConfig>> history(RunnableConfig config) {
        return graph.getStateHistory(config).stream().map(LangGraph4jGraphs::snapshot).toList();
      }

      @Override
      public RunnableConfig update(RunnableConfig config, Map<String, Object> values)
          throws Exception {
        return graph.updateState(config, values);
      }
    };
  }

  private static Snapshot<RunnableConfig> snapshot(StateSnapshot<AgentState> shown) {
    String id = shown.config().checkPointId().orElseThrow();
    return new Snapshot<>(id, shown.node(), shown.next(), shown.state().data(), shown.config());
  }

  @Override
  public RunnableConfig config(String threadId, String checkpointId, Map<String, Object> metadata) {
    return RunnableConfig.builder()
        .threadId(threadId)
        .checkPointId(checkpointId)
        .putMetadata(metadata)
        .build();
  }

  @Override
  public List<Object> lookup(String ticket) {
    var call =
        ToolExecutionRequest.builder()
            .id("call-1")
            .name("lookup")
            .arguments("{\"ticket\":\"" + ticket + "\"}")
            .build();
    return List.of(
        UserMessage.from(ticket),
        AiMessage.from(call),
        ToolExecutionResultMessage.from(call, "found"));
  }

  @Override
  public Map<String, Object> describe(Object value) {
    if (value instanceof ToolExecutionResultMessage tool) {
      return Driver.message("tool", tool.text(), List.of(), tool.id());
    }
    if (value instanceof AiMessage ai) {
      var calls =
          ai.toolExecutionRequests().stream()
              .map(call -> Driver.toolCall(call.id(), call.name(), call.arguments()));
      return Driver.message("assistant", ai.text(), calls.toList(), null);
    }
    return Driver.message("user", ((UserMessage) value).singleText(), List.of(), null);
  }
}
