package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.CompiledGraph;
import com.alibaba.cloud.ai.graph.NodeOutput;
import com.alibaba.cloud.ai.graph.OverAllState;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.action.InterruptionMetadata;
import com.alibaba.cloud.ai.graph.checkpoint.BaseCheckpointSaver;
import com.alibaba.cloud.ai.graph.checkpoint.Checkpoint;
import com.alibaba.cloud.ai.graph.serializer.plain_text.PlainTextStateSerializer;
import io.github.checkpointd.Client;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.Options;
import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import reactor.core.scheduler.Schedulers;

/**
 * Keeps the checkpoints of Spring AI Alibaba Graph in checkpointd. Share one between graphs and
 * threads.
 */
public final class RemoteSaver extends GraphSaver<RunnableConfig> implements BaseCheckpointSaver {
  private static final RunConfigs CONFIGS = new RunConfigs();
  private static final String NON_BLOCKING =
      "The saver was called on a non-blocking thread of Reactor, whose other work waits for each call. Add subscribeOn(Schedulers.boundedElastic()) to the stream of the graph, and publishOn(Schedulers.boundedElastic()) to each Flux or Mono that a node answers with.";

  private final Warnings warnings = new Warnings();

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
   * Give this to the StateGraph. Its own serializer changes the classes of values at each step,
   * before any saver sees them.
   */
  public PlainTextStateSerializer serializer() {
    return new PlainTextStateSerializer(OverAllState::new) {
      @Override
      public OverAllState cloneObject(OverAllState state) {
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
  public void describe(CompiledGraph graph) {
    addOutline(graph, CompiledGraphs.outline(graph), true);
  }

  /** As {@link #describe}, for one of the graphs that were found among an application's beans. */
  void discover(CompiledGraph graph) {
    addOutline(graph, CompiledGraphs.outline(graph), false);
  }

  /**
   * Makes the thread interrupted if this output of its run is an InterruptionMetadata, and does
   * nothing for any other. It is for the pauses that {@link #describe} does not cover.
   */
  public void declarePause(RunnableConfig config, NodeOutput output) {
    if (output instanceof InterruptionMetadata asked) {
      warnIfNonBlocking();
      pause(config, Approvals.question(asked));
    }
  }

  @Override
  public Collection<Checkpoint> list(RunnableConfig config) {
    warnIfNonBlocking();
    return history(config).stream().map(RemoteSaver::checkpoint).toList();
  }

  @Override
  public Optional<Checkpoint> get(RunnableConfig config) {
    warnIfNonBlocking();
    return load(config).map(RemoteSaver::checkpoint);
  }

  /** Always appends. A checkpoint id in the config names the parent, and is never overwritten. */
  @Override
  public RunnableConfig put(RunnableConfig config, Checkpoint checkpoint) {
    warnIfNonBlocking();
    String token =
        save(
            config,
            new GraphCheckpoint(
                checkpoint.getId(),
                checkpoint.getState(),
                checkpoint.getNodeId(),
                checkpoint.getNextNodeId()));
    RunnableConfig saved = config.withCheckPointId(checkpoint.getId());
    return token == null ? saved : CONFIGS.withMetadata(saved, Configs.RUN, token);
  }

  /** Archives the history as a generation. The thread then reads as empty. */
  @Override
  public Tag release(RunnableConfig config) {
    warnIfNonBlocking();
    List<Checkpoint> released = archive(config).stream().map(RemoteSaver::checkpoint).toList();
    return new Tag(config.threadId().orElse(THREAD_ID_DEFAULT), released);
  }

  /**
   * Erases the thread, and says whether there was one. The runtime asks for this up to 1.1.0.0-M5.
   */
  public boolean clear(RunnableConfig config) {
    return client().delete(config.threadId().orElse(THREAD_ID_DEFAULT));
  }

  /** The runtime waits for each call on its own Java thread, so no saver can leave that thread. */
  private void warnIfNonBlocking() {
    if (Schedulers.isInNonBlockingThread()) {
      warnings.once(NON_BLOCKING);
    }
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
