package io.github.checkpointd.langgraph4j;

import io.github.checkpointd.Client;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.Options;
import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.bsc.langgraph4j.CompiledGraph;
import org.bsc.langgraph4j.RunnableConfig;
import org.bsc.langgraph4j.action.InterruptionMetadata;
import org.bsc.langgraph4j.checkpoint.BaseCheckpointSaver;
import org.bsc.langgraph4j.checkpoint.Checkpoint;
import org.bsc.langgraph4j.serializer.StateSerializer;
import org.bsc.langgraph4j.state.AgentState;
import org.bsc.langgraph4j.state.AgentStateFactory;

/** Keeps the checkpoints of LangGraph4j in checkpointd. Share one between graphs and threads. */
public final class RemoteSaver extends GraphSaver<RunnableConfig> implements BaseCheckpointSaver {
  private static final RunConfigs CONFIGS = new RunConfigs();

  /** With a client of its own, which {@link #close} closes. */
  public RemoteSaver(String address) {
    super(CONFIGS, Client.connect(address), true, options -> {});
  }

  public RemoteSaver(Client client) {
    this(client, options -> {});
  }

  public RemoteSaver(Client client, Consumer<Options.Saver> options) {
    super(CONFIGS, client, false, options);
  }

  /**
   * Give this to the StateGraph. It copies state with all that this saver can store, chat messages
   * included, so nothing needs to be Serializable.
   */
  public <S extends AgentState> StateSerializer<S> serializer(AgentStateFactory<S> factory) {
    return new StateSerializer<>(factory) {
      @Override
      public S cloneObject(S state) {
        return stateOf(copyState(state.data()));
      }

      @Override
      public void writeData(Map<String, Object> data, ObjectOutput out) throws IOException {
        writeState(data, out);
      }

      @Override
      public Map<String, Object> readData(ObjectInput in) throws IOException {
        return readState(in);
      }
    };
  }

  /**
   * Tells the saver of a graph and its subgraphs. Their breakpoints then show as interrupts, their
   * nodes and edges are stored with each thread, and a resume at a node that is gone throws {@link
   * io.github.checkpointd.GraphChangedException}. Describe all graphs that use this saver, or none.
   */
  public void describe(CompiledGraph<?> graph) {
    addOutline(graph, CompiledGraphs.outline(graph), true);
  }

  /**
   * Makes the thread interrupted, with the metadata as the question, for the pauses that {@link
   * #describe} does not cover.
   */
  public void declarePause(RunnableConfig config, InterruptionMetadata<?> asked) {
    Map<String, Object> question = new TreeMap<>();
    asked.metadataKeys().forEach(key -> question.put(key, asked.metadata(key).orElse(null)));
    pause(config, question.isEmpty() ? null : new LinkedHashMap<>(question));
  }

  @Override
  public Collection<Checkpoint> list(RunnableConfig config) {
    return history(config).stream().map(RemoteSaver::checkpoint).toList();
  }

  @Override
  public Optional<Checkpoint> get(RunnableConfig config) {
    return load(config).map(RemoteSaver::checkpoint);
  }

  /** Always appends. A checkpoint id in the config names the parent, and is never overwritten. */
  @Override
  public RunnableConfig put(RunnableConfig config, Checkpoint checkpoint) {
    String token =
        save(
            config,
            new GraphCheckpoint(
                checkpoint.getId(),
                checkpoint.getState(),
                checkpoint.getNodeId(),
                checkpoint.getNextNodeId()));
    if (token != null) {
      RunConfigs.mark(config, Configs.RUN, token);
    }
    return config.withCheckPointId(checkpoint.getId());
  }

  /** Archives the history as a generation. The thread then reads as empty. */
  @Override
  public Tag release(RunnableConfig config) {
    List<Checkpoint> released = archive(config).stream().map(RemoteSaver::checkpoint).toList();
    return new Tag(config.threadId().orElse(THREAD_ID_DEFAULT), released);
  }

  private static Checkpoint checkpoint(GraphCheckpoint stored) {
    return Checkpoint.builder()
        .id(stored.id())
        .state(stored.state())
        .nodeId(stored.node())
        .nextNodeId(stored.next())
        .build();
  }
}
