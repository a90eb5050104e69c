package io.github.checkpointd;

import com.google.protobuf.ByteString;
import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.v1.Owner;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import java.lang.System.Logger.Level;
import java.util.HashMap;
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

  static final String START = "__START__";
  static final String END = "__END__";
  static final String BEFORE_EDGE = "__INTERRUPTED__";
  static final String PARALLEL = "__PARALLEL__";
  static final String ENTRY = "__start__";
  private static final String EXPECT = "checkpointd.expect";
  private static final String EXPECT_REVISION = "checkpointd.expect.revision";
  private static final String LEASE = "checkpointd.lease.";
  private static final System.Logger LOG = System.getLogger("io.github.checkpointd");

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
  private final OnConflict onConflict;
  private final GraphCheckpoints checkpoints;
  private final Runs runs = new Runs();

  protected GraphSaver(
      Configs<C> configs, Client client, boolean ownsClient, Consumer<Options.Saver> options) {
    var chosen = new Options.Saver();
    options.accept(chosen);
    this.configs = configs;
    this.client = Objects.requireNonNull(client, "client");
    this.ownsClient = ownsClient;
    this.onConflict = chosen.onConflict;
    this.checkpoints =
        new GraphCheckpoints(client, configs.runtime(), chosen.changes.request.getChanges());
  }

  /** For the calls that a runtime does not have, such as delete and prune. */
  public final Client client() {
    return client;
  }

  /**
   * Makes an independent thread from the config's checkpoint, or from the latest if it names none.
   *
   * @return a config with only the new thread's id
   */
  public final C fork(C config, String targetThreadId) {
    Place place = locate(name(config));
    if (!place.isRoot()) {
      throw new InvalidArgumentException("Fork the enclosing graph. Its subgraphs come along.");
    }
    String from = configs.checkpointIdOf(config).orElse("");
    client.fork(place.threadId(), targetThreadId, fork -> fork.checkpointId(from));
    return configs.configOf(targetThreadId);
  }

  /**
   * A config for a run or an update that is refused with {@link ConflictException}, before any node
   * runs, unless the checkpoint that was shown is still the latest.
   */
  public final C expect(C shown) {
    String id =
        configs
            .checkpointIdOf(shown)
            .orElseThrow(
                () ->
                    new InvalidArgumentException(
                        "expect needs a checkpoint id. Pass graph.getState(config).config()."));
    return configs.withMetadata(configs.withMetadata(shown, EXPECT, id), EXPECT_REVISION, "");
  }

  /**
   * The same, and the thread must also still be at this revision. A run that goes from one pause to
   * the next inside a subgraph changes only that.
   */
  public final C expect(C shown, long revision) {
    return configs.withMetadata(expect(shown), EXPECT_REVISION, Long.toString(revision));
  }

  /** Holds the config's thread for a run, or throws {@link LeaseHeldException}. */
  public final Leased<C> lease(C config) {
    return lease(config, options -> {});
  }

  public final Leased<C> lease(C config, Consumer<Options.Hold> options) {
    String threadId = locate(name(config)).threadId();
    Lease lease = client.lease(threadId, options);
    return new Leased<>(lease, configs.withMetadata(config, LEASE + threadId, lease.id()));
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
    Place place = locate(name(config));
    return client
        .receipts(place.threadId(), leaseId(config, place))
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
    return checkpoints.list(locate(name(config)), 0);
  }

  protected final Optional<GraphCheckpoint> load(C config) {
    Caller caller = Caller.current();
    String id = configs.checkpointIdOf(config).orElse("");
    if (caller != Caller.START && caller != Caller.RESUME && caller != Caller.UPDATE) {
      Stored stored = client.session.get(GraphCheckpoints.request(locate(name(config)), id));
      return GraphCheckpoints.isEmpty(stored)
          ? Optional.empty()
          : Optional.of(checkpoints.read(stored, null));
    }
    Begun begun = begin(config, id, caller != Caller.UPDATE || Caller.isSubgraphNode());
    Run run = begun.run();
    GraphCheckpoint step = null;
    if (!GraphCheckpoints.isEmpty(begun.stored())) {
      Handoff.requireWholeState(begun.stored().checkpoint());
      if (caller != Caller.START) {
        Handoff.requireOneNextNode(client.session, run.place.threadId(), begun.stored());
      }
      step = checkpoints.read(begun.stored(), run);
    }
    if (caller == Caller.START) {
      run.awaits(START);
      runs.starting(run);
    } else if (step != null && caller == Caller.RESUME) {
      run.awaits(step.next());
      step =
          new GraphCheckpoint(step.id(), step.state(), step.node(), runs.token(step.next(), run));
    } else if (step != null) {
      run.awaits("");
      step =
          new GraphCheckpoint(step.id(), step.state(), runs.token(step.node(), run), step.next());
    }
    return Optional.ofNullable(step);
  }

  /** Returns the token to put into the run's config, or null if no run goes on from this save. */
  protected final String save(C config, GraphCheckpoint step) {
    Caller caller = Caller.current();
    Optional<Run> known =
        caller == Caller.READ
            ? Optional.empty()
            : runs.saving(name(config), step.node(), config, token(config));
    if (known.isEmpty() && caller != Caller.READ && !step.node().equals(START)) {
      LOG.log(Level.WARNING, "A save is of no known run, so it is not checked for conflicts");
    }
    // LangGraph4j starts without loading if it releases its threads.
    Run run = known.orElseGet(() -> unloaded(config, caller == Caller.STEP));
    checkpoints.write(run, step, caller != Caller.STEP, labels(config));
    if (caller != Caller.STEP) {
      run.awaits("");
      return null;
    }
    runs.attach(config, run);
    return runs.token(run.writer.runId, run);
  }

  protected final List<GraphCheckpoint> archive(C config) {
    Optional<Run> run =
        Caller.current() == Caller.FINISH
            ? runs.at(name(config), END, config, token(config))
            : Optional.empty();
    return checkpoints.release(run.orElseGet(() -> unloaded(config, false)));
  }

  private record Begun(Run run, Stored stored) {}

  private Begun begin(C config, String checkpointId, boolean mayBeSubgraph) {
    String name = name(config);
    Run parent = null;
    Place place = null;
    for (Place.Split split : mayBeSubgraph ? Place.splits(name) : List.<Place.Split>of()) {
      Optional<Run> found = runs.at(split.parent(), split.node(), config, token(config));
      if (found.isPresent()) {
        parent = found.get();
        place = parent.place.child(split.node());
      }
    }
    place = place != null ? place : locate(name);
    String leaseId = leaseId(config, place);
    Stored stored =
        client.session.get(GraphCheckpoints.request(place, checkpointId).setLeaseId(leaseId));
    if (parent != null) {
      // These runtimes start a subgraph from the state that it ended with last time.
      Owner.Builder owner = Owner.newBuilder().setPersistent(true);
      owner.setNamespace(parent.place.namespace()).setCheckpointId(parent.checkpointId);
      return new Begun(new Run(name, place, parent.writer, owner.build()), stored);
    }
    // A config that is derived from an expecting one keeps the entry, but names another checkpoint.
    boolean expects = configs.metadataOf(config, EXPECT).filter(checkpointId::equals).isPresent();
    if (expects) {
      requireLatest(
          place, checkpointId, configs.metadataOf(config, EXPECT_REVISION).orElse(""), stored);
    }
    Long revision = expects || onConflict == OnConflict.ERROR ? stored.revision() : null;
    Owner owner = place.isRoot() ? null : latest(place).checkpoint().getOwner();
    return new Begun(new Run(name, place, new Writer(revision, leaseId), owner), stored);
  }

  private void requireLatest(Place place, String checkpointId, Object revision, Stored stored) {
    String latest = place.isRoot() ? stored.headId() : latest(place).checkpoint().getId();
    if (!latest.equals(checkpointId)
        || !List.of("", Long.toString(stored.revision())).contains(revision)) {
      throw new ConflictException(
          "The thread changed after checkpoint %s was shown, and is now at revision %d. No node has run. Show the latest state and ask again."
              .formatted(checkpointId, stored.revision()),
          stored.revision(),
          stored.headId(),
          false);
    }
  }

  private Stored latest(Place place) {
    Stored stored = client.session.get(GraphCheckpoints.request(place, ""));
    if (stored.checkpoint() == null) {
      throw new NotFoundException("The subgraph's thread was deleted or released.");
    }
    return stored;
  }

  /**
   * A run for a write that no load came before. It follows the config's checkpoint or the latest.
   */
  private Run unloaded(C config, boolean isRun) {
    Begun begun = begin(config, configs.checkpointIdOf(config).orElse(""), isRun);
    if (!GraphCheckpoints.isEmpty(begun.stored())) {
      GraphCheckpoints.follow(begun.run(), begun.stored().checkpoint());
    }
    return begun.run();
  }

  /** An id is a subgraph's only if the parent thread has that namespace. */
  private Place locate(String name) {
    return Place.splits(name).stream()
        .map(Place.Split::place)
        .filter(checkpoints::exist)
        .findFirst()
        .orElse(new Place(name, ""));
  }

  private String name(C config) {
    return configs.threadIdOf(config).orElse(Place.DEFAULT);
  }

  private String token(C config) {
    return (String) configs.metadataOf(config, Configs.RUN).orElse(null);
  }

  private String leaseId(C config, Place place) {
    return (String) configs.metadataOf(config, LEASE + place.threadId()).orElse("");
  }

  private Map<String, String> labels(C config) {
    if (!(configs.metadataOf(config, LABELS).orElse(Map.of()) instanceof Map<?, ?> given)) {
      throw new InvalidArgumentException(LABELS + " must be a Map of text to text.");
    }
    Map<String, String> labels = new HashMap<>();
    given.forEach((key, value) -> labels.put(String.valueOf(key), String.valueOf(value)));
    return labels;
  }

  /** This and the next two are for a runtime's state serializer. */
  @SuppressWarnings("unchecked")
  protected final Map<String, Object> copyState(Map<String, Object> state) {
    return (Map<String, Object>) client.codec.copy(state);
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
