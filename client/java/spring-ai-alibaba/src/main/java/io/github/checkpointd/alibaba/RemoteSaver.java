package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.OverAllState;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.checkpoint.BaseCheckpointSaver;
import com.alibaba.cloud.ai.graph.checkpoint.Checkpoint;
import com.alibaba.cloud.ai.graph.serializer.plain_text.PlainTextStateSerializer;
import io.github.checkpointd.Client;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.Options;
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

/**
 * Keeps the checkpoints of Spring AI Alibaba Graph in checkpointd. Share one between graphs and
 * threads.
 */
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
    RunnableConfig saved = config.withCheckPointId(checkpoint.getId());
    return token == null ? saved : CONFIGS.withMetadata(saved, Configs.RUN, token);
  }

  /** Archives the history as a generation. The thread then reads as empty. */
  @Override
  public Tag release(RunnableConfig config) {
    List<Checkpoint> released = archive(config).stream().map(RemoteSaver::checkpoint).toList();
    return new Tag(config.threadId().orElse(THREAD_ID_DEFAULT), released);
  }

  /**
   * Erases the thread, and says whether there was one. The runtime asks for this up to 1.1.0.0-M5.
   */
  public boolean clear(RunnableConfig config) {
    return client().delete(config.threadId().orElse(THREAD_ID_DEFAULT));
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
