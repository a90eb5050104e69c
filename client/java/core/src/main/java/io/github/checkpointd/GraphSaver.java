package io.github.checkpointd;

import com.google.protobuf.ByteString;
import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import io.github.checkpointd.internal.graphs.Outline;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Condition;
import io.github.checkpointd.v1.ListThreadsRequest;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;

/**
 * What the savers of the JVM runtimes share. Do not extend it: its protected members serve those
 * two, and are not part of the public API.
 *
 * @param <C> the runtime's RunnableConfig
 */
public abstract class GraphSaver<C> implements AutoCloseable {
  /** The key in a config's metadata of a map of labels, which each save adds to the thread. */
  public static final String LABELS = "checkpointd.labels";

  /** The key in a config's metadata under which {@link #answered} gives nodes the answer. */
  public static final String ANSWER = "checkpointd.answer";

  static final String START = "__START__";
  static final String END = "__END__";
  static final String BEFORE_EDGE = "__INTERRUPTED__";
  static final String PARALLEL = "__PARALLEL__";
  static final String ENTRY = "__start__";

  /**
   * A lease on the thread of a config.
   *
   * @param <C> the runtime's RunnableConfig
   */
  public static final class Leased<C> implements AutoCloseable {
    private final Lease lease;
    private final C config;

    private Leased(Lease lease, C config) {
      this.lease = lease;
      this.config = config;
    }

    /** Run the graph with this. A run with any other config is refused. */
    public C config() {
      return config;
    }

    @Override
    public void close() {
      lease.close();
    }
  }

  private final Configs<C> configs;
  private final Client client;
  private final boolean ownsClient;
  private final GraphCheckpoints checkpoints;
  private final Outlines outlines;
  private final Pauses pauses;
  private final ConfigReader<C> reader;
  private final RunTracker<C> tracker;

  protected GraphSaver(
      Configs<C> configs, Client client, boolean ownsClient, Consumer<Options.Saver> options) {
    var chosen = new Options.Saver();
    options.accept(chosen);
    this.configs = configs;
    this.client = Objects.requireNonNull(client, "client");
    this.ownsClient = ownsClient;
    this.checkpoints = new GraphCheckpoints(client, configs.runtime());
    this.outlines = new Outlines(client);
    this.pauses = new Pauses(client, configs.runtime());
    this.reader =
        new ConfigReader<>(
            configs, checkpoints, chosen.fixedLabels, chosen.changes.request.getChanges());
    this.tracker = new RunTracker<>(client, reader, outlines, pauses, chosen);
  }

  /** For a framework's health checks, metrics and store. */
  protected static Connection connectionOf(Client client) {
    return client.connection;
  }

  /** For the calls that a runtime does not have, such as delete and prune. */
  public final Client client() {
    return client;
  }

  /**
   * Makes an independent thread from the config's checkpoint, or from the latest if it names none.
   *
   * @return a config with only the new thread's id. A plain call with it starts from the first
   *     node; to go on from the checkpoint, resume with {@code graph.getState(fork).config()}.
   */
  public final C fork(C config, String targetThreadId) {
    return fork(config, targetThreadId, options -> {});
  }

  public final C fork(C config, String targetThreadId, Consumer<Options.Fork> options) {
    Place place = root(config, "Fork");
    String from = configs.checkpointIdOf(config).orElse("");
    client.fork(place.threadId(), targetThreadId, fork -> options.accept(fork.checkpointId(from)));
    return configs.configOf(targetThreadId);
  }

  private Place root(C config, String verb) {
    Place place = reader.locate(reader.name(config));
    if (!place.isRoot()) {
      throw new InvalidArgumentException(verb + " the enclosing graph. Its subgraphs come along.");
    }
    return place;
  }

  /**
   * Goes back to the state before the last run, as {@link Client#undo(String)} does. The config may
   * come from {@code lease} or {@code expect}.
   *
   * @return the config of the new head
   */
  public final C undo(C config) {
    Place place = root(config, "Undo");
    Condition.Builder when = Condition.newBuilder().setLeaseId(reader.leaseId(config, place));
    reader
        .expectation(config)
        .ifPresent(
            expected -> {
              Stored latest = client.session.get(GraphCheckpoints.request(place, ""));
              expected.require(latest.headId(), latest.revision(), latest.headId());
              when.setExpectedRevision(latest.revision());
            });
    return head(config, client.undo(place.threadId(), it -> it.condition.mergeFrom(when.build())));
  }

  /**
   * Makes the state of the config's checkpoint the thread's. No node runs.
   *
   * @return the config of the new head
   */
  public final C restore(C config) {
    Place place = root(config, "Restore");
    if (reader.expectation(config).isPresent()) {
      throw new InvalidArgumentException(
          "restore takes no config from expect. Give client.restore an expectedRevision.");
    }
    String id =
        configs
            .checkpointIdOf(config)
            .orElseThrow(
                () ->
                    new InvalidArgumentException(
                        "restore needs a checkpoint id. Pass the config of a snapshot from getStateHistory."));
    String leaseId = reader.leaseId(config, place);
    return head(
        config, client.restore(place.threadId(), id, it -> it.condition.setLeaseId(leaseId)));
  }

  /** Only the lease is carried over, because the old config may hold an approval. */
  private C head(C old, ThreadInfo thread) {
    C config = configs.withCheckpointId(configs.configOf(thread.id()), thread.headId());
    String key = ConfigReader.LEASE + thread.id();
    return configs
        .metadataOf(old, key)
        .map(id -> configs.withMetadata(config, key, id))
        .orElse(config);
  }

  /**
   * A config that resumes the thread with its stored answer, or empty while it has none. It is as
   * from {@code expect}, so of several workers one gets through.
   */
  public final Optional<C> answered(C config) {
    var request = ListThreadsRequest.newBuilder().setThreadId(root(config, "Resume").threadId());
    return client
        .rows(request.setWithInterrupts(true))
        .findFirst()
        .filter(row -> row.getInterruptsCount() > 0)
        .filter(row -> row.getInterruptsList().stream().allMatch(asked -> asked.hasAnswer()))
        .map(
            row -> {
              Interrupt asked = InterruptRecord.of(row.getInterrupts(0), client.codec);
              Object answer = asked.answer().orElseThrow().value();
              C at = configs.withCheckpointId(config, row.getHeadId());
              at = answer == null ? at : configs.withMetadata(at, ANSWER, answer);
              return expect(configs.withAnswer(at, asked.value(), answer), row.getRevision());
            });
  }

  protected final void addOutline(Object graph, Outline outline, boolean byApplication) {
    outlines.add(graph, outline, byApplication);
  }

  /** The question is null for a breakpoint. */
  protected final void pause(C config, Object question) {
    Place place = reader.locate(reader.name(config));
    pauses.open(place.threadId(), reader.leaseId(config, place), question);
  }

  /**
   * A config for a run or an update that is refused with {@link ConflictException}, before any node
   * runs, unless the checkpoint that was shown is still the latest. Of several callers who pass it
   * for one state, one gets through.
   */
  public final C expect(C shown) {
    return Expectation.add(configs, shown, "");
  }

  /**
   * The same, and the thread must also still be at this revision. A run that goes from one pause to
   * the next inside a subgraph changes only that.
   */
  public final C expect(C shown, long revision) {
    return Expectation.add(configs, shown, Long.toString(revision));
  }

  /** Holds the config's thread for a run, or throws {@link LeaseHeldException}. */
  public final Leased<C> lease(C config) {
    return lease(config, options -> {});
  }

  public final Leased<C> lease(C config, Consumer<Options.Hold> options) {
    String threadId = reader.locate(reader.name(config)).threadId();
    Lease lease = client.lease(threadId, options);
    return new Leased<>(
        lease, configs.withMetadata(config, ConfigReader.LEASE + threadId, lease.id()));
  }

  /** As {@link Client#once(String, String, Object, Effect)}, given the config of a node. */
  public final <T, E extends Exception> T once(
      C config, String key, Object arguments, Effect<T, E> effect) throws E {
    return once(config, key, arguments, effect, Receipts.<T, E>refuse(key));
  }

  /** As {@link Client#once(String, String, Object, Effect, Effect)}, given the config of a node. */
  public final <T, E extends Exception> T once(
      C config, String key, Object arguments, Effect<T, E> effect, Effect<T, E> ifUnknown)
      throws E {
    Place place = reader.locate(reader.name(config));
    return client
        .receipts(place.threadId(), reader.leaseId(config, place))
        .once(key, arguments, effect, ifUnknown);
  }

  /** Closes the client if this saver made it. */
  @Override
  public final void close() {
    if (ownsClient) {
      client.close();
    }
  }

  protected final List<GraphCheckpoint> history(C config) {
    return checkpoints.list(reader.locate(reader.name(config)), 0);
  }

  protected final Optional<GraphCheckpoint> load(C config) {
    Caller caller = Caller.current();
    Optional<Expectation> expected = reader.expectation(config);
    // A hidden caller may only be showing state, but one that expects is about to act on it.
    if (caller == Caller.START
        || caller == Caller.RESUME
        || caller == Caller.UPDATE
        || (caller == Caller.UNKNOWN && expected.isPresent())) {
      return tracker.load(config, caller, expected);
    }
    String id = configs.checkpointIdOf(config).orElse("");
    Stored stored =
        client.session.get(GraphCheckpoints.request(reader.locate(reader.name(config)), id));
    return GraphCheckpoints.isEmpty(stored)
        ? Optional.empty()
        : Optional.of(checkpoints.read(stored, null));
  }

  /** Returns the token to put into the run's config, or null if no run goes on from this save. */
  protected final String save(C config, GraphCheckpoint checkpoint) {
    return tracker.save(config, Caller.current(), checkpoint);
  }

  protected final List<GraphCheckpoint> archive(C config) {
    return tracker.archive(config, Caller.current());
  }

  /** This and the next two are for a runtime's state serializer. */
  protected final Map<String, Object> copyState(Map<String, Object> state) {
    return client.codec.copy(state);
  }

  protected final void writeState(Map<String, Object> state, ObjectOutput out) throws IOException {
    byte[] bytes = client.codec.encode(state).toByteArray();
    out.writeInt(bytes.length);
    out.write(bytes);
  }

  @SuppressWarnings("unchecked")
  protected final Map<String, Object> readState(ObjectInput in) throws IOException {
    byte[] bytes = new byte[in.readInt()];
    in.readFully(bytes);
    return (Map<String, Object>) client.codec.decode(ByteString.copyFrom(bytes));
  }
}
