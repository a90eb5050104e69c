package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.CompileConfig;
import com.alibaba.cloud.ai.graph.CompiledGraph;
import com.alibaba.cloud.ai.graph.KeyStrategy;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.StateGraph;
import com.alibaba.cloud.ai.graph.action.AsyncNodeActionWithConfig;
import com.alibaba.cloud.ai.graph.action.InterruptionMetadata;
import com.alibaba.cloud.ai.graph.checkpoint.BaseCheckpointSaver;
import com.alibaba.cloud.ai.graph.checkpoint.Checkpoint;
import com.alibaba.cloud.ai.graph.checkpoint.config.SaverConfig;
import com.alibaba.cloud.ai.graph.checkpoint.savers.MemorySaver;
import com.alibaba.cloud.ai.graph.state.StateSnapshot;
import com.alibaba.cloud.ai.graph.state.strategy.AppendStrategy;
import com.alibaba.cloud.ai.graph.state.strategy.ReplaceStrategy;
import io.github.checkpointd.Client;
import io.github.checkpointd.Options;
import io.github.checkpointd.testing.Driver;
import io.github.checkpointd.testing.Graphs;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.function.Consumer;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.UserMessage;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/** Uses only what 1.1.0.0-M4 has too. */
public final class AlibabaGraphs extends Graphs<RunnableConfig> {
  private RemoteSaver saver;

  public AlibabaGraphs() {}

  @Override
  public Graphs<RunnableConfig> connect(Client client, Consumer<Options.Saver> options) {
    saver = new RemoteSaver(client, options);
    checkpointer = saver;
    return this;
  }

  @Override
  public boolean stockSerializerTakesMessages() {
    return true;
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

  private static Map<String, KeyStrategy> keys() {
    Map<String, KeyStrategy> keys = new HashMap<>();
    APPENDED.forEach(key -> keys.put(key, new AppendStrategy()));
    REPLACED.forEach(key -> keys.put(key, new ReplaceStrategy()));
    return keys;
  }

  // The constructor that is deprecated now is the only one that M4 has.
  @SuppressWarnings({"unchecked", "deprecation", "removal"})
  CompiledGraph build(Chain chain) throws Exception {
    StateGraph graph =
        chain.stockSerializer
            ? new StateGraph(AlibabaGraphs::keys)
            : new StateGraph(AlibabaGraphs::keys, saver.serializer());
    List<String> previous = List.of(StateGraph.START);
    for (var node : chain.nodes.entrySet()) {
      String name = node.getKey();
      List<String> names = List.of(name);
      if (node.getValue() instanceof Parallel parallel) {
        names = parallel.names();
        for (String each : names) {
          AsyncNodeActionWithConfig action =
              (state, config) -> CompletableFuture.completedFuture(Map.of("log", List.of(each)));
          graph.addNode(each, action);
        }
      } else if (node.getValue() instanceof Node) {
        AsyncNodeActionWithConfig action = (state, config) -> chain.run(name, state.data(), config);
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
    var savers = SaverConfig.builder();
    if (chain.checkpointer != null) {
      savers.register((BaseCheckpointSaver) chain.checkpointer);
    }
    return graph
        .addEdge(previous.get(0), StateGraph.END)
        .compile(
            CompileConfig.builder()
                .saverConfig(savers.build())
                .interruptsBefore(chain.pauseBefore)
                .interruptsAfter(chain.pauseBeforeEdgeOf)
                .interruptBeforeEdge(!chain.pauseBeforeEdgeOf.isEmpty())
                .releaseThread(chain.releases)
                .build());
  }

  @Override
  protected Graph<RunnableConfig> compile(Chain chain) throws Exception {
    CompiledGraph graph = build(chain);
    if (chain.isDescribed) {
      saver.describe(graph);
    }
    return new Graph<>() {
      @Override
      public Map<String, Object> start(Map<String, Object> input, RunnableConfig config) {
        return graph.invoke(input, config).orElseThrow().data();
      }

      @Override
      public Map<String, Object> resume(RunnableConfig config) {
        return start(Map.of(), resuming(config));
      }

      @Override
      public Streaming stream(
          Map<String, Object> input,
          RunnableConfig config,
          Executor executor,
          Consumer<String> reader) {
        var end = new CompletableFuture<Void>();
        Scheduler scheduler =
            executor instanceof ExecutorService pool
                ? Schedulers.fromExecutorService(pool)
                : Schedulers.fromExecutor(executor);
        var outputs =
            input == null ? graph.stream(Map.of(), resuming(config)) : graph.stream(input, config);
        var subscription =
            outputs
                .subscribeOn(scheduler)
                .doOnCancel(() -> end.complete(null))
                .subscribe(
                    output -> reader.accept(output.node()),
                    end::completeExceptionally,
                    () -> end.complete(null));
        return new Streaming(end, subscription::dispose);
      }

      @Override
      public Snapshot<RunnableConfig> state(RunnableConfig config) {
        return snapshot(graph.getState(config));
      }

      @Override
      public List<Snapshot<RunnableConfig>> history(RunnableConfig config) {
        return graph.getStateHistory(config).stream().map(AlibabaGraphs::snapshot).toList();
      }

      @Override
      public RunnableConfig update(RunnableConfig config, Map<String, Object> values)
          throws Exception {
        return graph.updateState(config, values);
      }
    };
  }

  static RunnableConfig resuming(RunnableConfig config) {
    var feedback = InterruptionMetadata.builder().build();
    return RunnableConfig.builder(config).addHumanFeedback(feedback).build();
  }

  private static Snapshot<RunnableConfig> snapshot(StateSnapshot shown) {
    String id = shown.config().checkPointId().orElseThrow();
    return new Snapshot<>(id, shown.node(), shown.next(), shown.state().data(), shown.config());
  }

  @Override
  public RunnableConfig config(String threadId, String checkpointId, Map<String, Object> metadata) {
    var builder = RunnableConfig.builder().threadId(threadId).checkPointId(checkpointId);
    metadata.forEach(builder::addMetadata);
    return builder.build();
  }

  @Override
  public List<Object> lookup(String ticket) {
    var call =
        new AssistantMessage.ToolCall(
            "call-1", "function", "lookup", "{\"ticket\":\"" + ticket + "\"}");
    var response = new ToolResponseMessage.ToolResponse("call-1", "lookup", "found");
    return List.of(
        new UserMessage(ticket),
        AssistantMessage.builder().content("").toolCalls(List.of(call)).build(),
        ToolResponseMessage.builder().responses(List.of(response)).build());
  }

  @Override
  public Map<String, Object> describe(Object value) {
    if (value instanceof ToolResponseMessage tool) {
      var response = tool.getResponses().get(0);
      return Driver.message("tool", response.responseData(), List.of(), response.id());
    }
    List<AssistantMessage.ToolCall> calls =
        value instanceof AssistantMessage ai ? ai.getToolCalls() : List.of();
    Message message = (Message) value;
    return Driver.message(
        message.getMessageType().getValue(),
        message.getText(),
        calls.stream()
            .map(call -> Driver.toolCall(call.id(), call.name(), call.arguments()))
            .toList(),
        null);
  }
}
