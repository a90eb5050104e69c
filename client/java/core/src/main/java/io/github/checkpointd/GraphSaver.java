package io.github.checkpointd;

import com.google.common.cache.CacheBuilder;
import com.google.common.cache.CacheLoader;
import com.google.common.cache.LoadingCache;
import com.google.protobuf.ByteString;
import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import io.github.checkpointd.internal.graphs.Outline;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.Condition;
import io.github.checkpointd.v1.ListThreadsRequest;
import io.github.checkpointd.v1.Owner;
import io.github.checkpointd.v1.ThreadChanges;
import java.io.IOException;
import java.io.ObjectInput;
import java.io.ObjectOutput;
import java.lang.ref.WeakReference;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.BooleanSupplier;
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
  private static final String LEASE = "checkpointd.lease.";
  private static final String HIDDEN_RUN =
      "The saver was called outside any run that it can see, directly or through a wrapper that calls it on another Java thread. Checkpoints are stored, and expect and leases still hold. But overlapping and cancelled runs are not refused, lost writes are not noticed, subgraphs become threads of their own, and clearOnFinish is off. Call the saver on the runtime's Java thread, and limit its time with the client's timeout.";
  private static final String NO_SUCH_THREAD =
      "A run names a checkpoint, but its thread is empty. To branch from a checkpoint of another thread, call saver.fork first, or set the saver's option branchById.";
  private static final String NO_THREAD_ID =
      "A run has no thread id, so it shares the thread $default and its state with every other such run. Give each conversation its own id. An agent that is used as a tool may get none: build it without this saver.";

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
  private final boolean clearsOnFinish;
  private final boolean branchesById;
  private final List<String> fixedLabels;
  private final ThreadChanges retention;
  private final Outlines outlines;
  private final Pauses pauses;
  private final Runs runs = new Runs();
  private final LoadingCache<String, Peers> peersByThread =
      CacheBuilder.newBuilder().weakValues().build(CacheLoader.from(Peers::new));

  protected GraphSaver(
      Configs<C> configs, Client client, boolean ownsClient, Consumer<Options.Saver> options) {
    var chosen = new Options.Saver();
    options.accept(chosen);
    this.configs = configs;
    this.client = Objects.requireNonNull(client, "client");
    this.ownsClient = ownsClient;
    this.onConflict = chosen.onConflict;
    this.clearsOnFinish = chosen.clearsOnFinish;
    this.branchesById = chosen.branchesById;
    this.fixedLabels = chosen.fixedLabels;
    this.retention = chosen.changes.request.getChanges();
    this.checkpoints = new GraphCheckpoints(client, configs.runtime());
    this.outlines = new Outlines(client);
    this.pauses = new Pauses(client, configs.runtime());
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
    Place place = locate(name(config));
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
    Condition.Builder when = Condition.newBuilder().setLeaseId(leaseId(config, place));
    expectation(config)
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
    String id =
        configs
            .checkpointIdOf(config)
            .orElseThrow(
                () ->
                    new InvalidArgumentException(
                        "restore needs a checkpoint id. Pass the config of a snapshot from getStateHistory."));
    String leaseId = leaseId(config, place);
    return head(
        config, client.restore(place.threadId(), id, it -> it.condition.setLeaseId(leaseId)));
  }

  /** Only the lease is carried over, because the old config may hold an approval. */
  private C head(C old, ThreadInfo thread) {
    C config = configs.withCheckpointId(configs.configOf(thread.id()), thread.headId());
    String key = LEASE + thread.id();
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
    Place place = locate(name(config));
    pauses.open(place.threadId(), leaseId(config, place), question);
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
    Optional<Expectation> expected = expectation(config);
    // A hidden caller may only be showing state, but one that expects is about to act on it.
    if (caller == Caller.START
        || caller == Caller.RESUME
        || caller == Caller.UPDATE
        || (caller == Caller.UNKNOWN && expected.isPresent())) {
      return loadForRun(config, caller, expected);
    }
    String id = configs.checkpointIdOf(config).orElse("");
    Stored stored = client.session.get(GraphCheckpoints.request(locate(name(config)), id));
    return GraphCheckpoints.isEmpty(stored)
        ? Optional.empty()
        : Optional.of(checkpoints.read(stored, null));
  }

  private Optional<GraphCheckpoint> loadForRun(
      C config, Caller caller, Optional<Expectation> expected) {
    if (caller == Caller.UNKNOWN) {
      client.warnings.once(HIDDEN_RUN);
    }
    boolean claims = expected.isPresent() && caller != Caller.UPDATE;
    Optional<String> id = configs.checkpointIdOf(config);
    if (branchesById && id.isPresent() && expected.isEmpty() && locate(name(config)).isRoot()) {
      Branches.fork(client, name(config), id.get(), changes(config).getFixedLabelsMap());
    }
    Begun begun = begin(config, caller, claims);
    Run run = begun.run();
    Stored stored = begun.stored();
    GraphCheckpoint found = null;
    if (GraphCheckpoints.isEmpty(stored)) {
      if (id.isPresent() && stored.headId().isEmpty() && !branchesById) {
        client.warnings.once(NO_SUCH_THREAD);
      }
    } else {
      Handoff.requireWholeState(stored.checkpoint());
      if (caller != Caller.START) {
        Handoff.requireOneNextNode(client.session, run.place.threadId(), stored);
      }
      if (caller == Caller.RESUME) {
        outlines.requireNode(run.place, stored.checkpoint());
      }
      found = checkpoints.read(stored, run);
      // A resume of a finished thread runs no node, and no save would end its claim.
      if (claims && !(caller == Caller.RESUME && found.next().equals(END))) {
        claim(run, caller, found, stored.headId(), expected.get());
      }
    }
    if ((caller == Caller.UPDATE || caller == Caller.RESUME) && run.parent != null) {
      found = reentry(run, caller, stored.checkpoint(), found).orElse(found);
    }
    if (caller == Caller.START) {
      run.awaits(START);
      runs.starting(run);
      // A runtime gives its keys their defaults only if it finds no checkpoint.
      found = found != null && GraphCheckpoints.isBlank(stored.checkpoint()) ? null : found;
    } else if (found != null && caller == Caller.RESUME) {
      run.awaits(found.next());
      runs.standsFor(found.next(), run);
      resuming(config, run, found);
    } else if (found != null) {
      run.awaits("");
      runs.standsFor(caller == Caller.UPDATE ? found.node() : expected.get().checkpointId(), run);
    }
    return Optional.ofNullable(found);
  }

  /**
   * A runtime that resumes at a subgraph's node takes the subgraph to be paused. After an undo it
   * may be finished or empty, and would be skipped, so it is shown as paused before its first node.
   */
  private Optional<GraphCheckpoint> reentry(
      Run run, Caller caller, Checkpoint latest, GraphCheckpoint found) {
    if (found != null) {
      boolean ranHere = latest.getOwner().getCheckpointId().equals(run.parent.checkpointId);
      if (!found.next().equals(END)
          || !(latest.getRestored() || (run.parent.isRestored && !ranHere))) {
        return Optional.empty();
      }
    }
    outlines.narrow(run, Optional.empty());
    Map<String, Object> state = new HashMap<>(found == null ? Map.of() : found.state());
    if (caller == Caller.RESUME) {
      // Spring AI Alibaba passes the parent's state in an update. LangGraph4j passes none.
      var outer = GraphCheckpoints.request(run.parent.place, run.parent.checkpointId);
      state.putAll(checkpoints.read(client.session.get(outer), null).state());
    }
    // A run is told from others by these very String objects.
    return Outlines.entry(run)
        .or(() -> found == null ? Optional.empty() : checkpoints.lastEntry(run.place))
        .map(
            entry ->
                new GraphCheckpoint(
                    Connection.randomId(), state, new String(START), new String(entry)));
  }

  /** Closes the interrupt at once if the node is known to run, and else with the first save. */
  private void resuming(C config, Run run, GraphCheckpoint at) {
    outlines.narrow(run, configs.graphNameOf(config), at.next());
    Optional<Object> question = Outlines.question(run, at, config);
    if (question.isPresent()) {
      if (run.root().place.isRoot() && !pauses.isOpen(run)) {
        pauses.open(run, question.get());
      }
    } else if (run.place.isRoot() && !at.next().equals(END)) {
      run.owesClose = run.outlines.isEmpty();
      if (!run.owesClose) {
        pauses.close(run);
      }
    }
  }

  /** Declares what a checkpoint's own status cannot say. */
  private void declare(C config, Run run, GraphCheckpoint step, boolean breaks) {
    Run root = run.root();
    if (!root.place.isRoot()) {
      return;
    }
    Optional<Object> question = breaks ? Optional.empty() : Outlines.question(run, step, config);
    if (question.isPresent() || (run != root && (breaks || step.next().equals(BEFORE_EDGE)))) {
      pauses.open(run, question.orElse(null));
    } else if (root.owesClose) {
      pauses.close(run);
    }
    root.owesClose = false;
  }

  private void claim(
      Run run, Caller caller, GraphCheckpoint found, String headId, Expectation expected) {
    // A runtime holds the name of its next node until that has saved, unless an edge picks it.
    var next = new WeakReference<>(found.next());
    BooleanSupplier isDropped =
        found.next().equals(BEFORE_EDGE) ? () -> false : () -> next.refersTo(null);
    var claim = new Claim(client, run.writer, headId, !expected.revision().isEmpty(), isDropped);
    claim.acquire();
    if (!run.writer.leaseId.isEmpty()) {
      // The lease keeps all others out, and its holder says when the run has ended.
      claim.end();
    }
    run.writer.peers.supersedeOthers(run.writer, caller != Caller.START);
  }

  /** Returns the token to put into the run's config, or null if no run goes on from this save. */
  protected final String save(C config, GraphCheckpoint checkpoint) {
    Caller caller = Caller.current();
    Optional<Run> known;
    if (caller == Caller.STEP || caller == Caller.UPDATE) {
      known = runs.saving(name(config), checkpoint, config, token(config));
      if (known.isEmpty() && !checkpoint.node().equals(START)) {
        client.warnings.once(HIDDEN_RUN);
      }
    } else {
      client.warnings.once(HIDDEN_RUN);
      known =
          Expectation.carriedBy(configs, config)
              .flatMap(expected -> runs.take(name(config), expected.checkpointId()));
    }
    // LangGraph4j starts without loading if it releases its threads.
    Run run = known.orElseGet(() -> unloaded(config, caller));
    // The node of an update may be one that the graph has lost, since that is not run again.
    String ran = caller == Caller.STEP ? checkpoint.node() : START;
    outlines.narrow(run, configs.graphNameOf(config), ran, checkpoint.next());
    boolean breaks = caller == Caller.STEP && Outlines.breaks(run, checkpoint);
    ThreadChanges.Builder changes = changes(config);
    outlines.toStore(run).ifPresent(changes::setGraph);
    checkpoints.write(run, checkpoint, caller != Caller.STEP, breaks, changes.build());
    if (caller == Caller.STEP) {
      declare(config, run, checkpoint, breaks);
    } else if (run.place.isRoot()) {
      // Feedback in the config of an update approves nothing.
      declare(configs.configOf(name(config)), run, checkpoint, false);
    }
    boolean finished = checkpoint.next().equals(END);
    // Spring AI Alibaba updates a subgraph's state before it runs the node that was waiting.
    if (caller == Caller.STEP || run.place.isRoot()) {
      boolean isLast = finished || checkpoint.next().equals(BEFORE_EDGE);
      run.writer.peers.claim().ifPresent(it -> it.stepped(run.writer, run.place.isRoot(), isLast));
    }
    if (caller != Caller.STEP) {
      run.awaits("");
      return null;
    }
    if (finished && clears(run)) {
      checkpoints.clear(run);
    }
    runs.attach(config, run);
    return runs.token(run.writer.runId, run);
  }

  private boolean clears(Run run) {
    return clearsOnFinish && run.place.isRoot() && !run.writer.isNested;
  }

  protected final List<GraphCheckpoint> archive(C config) {
    Optional<Run> run =
        Caller.current() == Caller.FINISH
            ? runs.at(name(config), END, config, token(config))
            : Optional.empty();
    return run.filter(it -> it.hasStepped && clears(it)).isPresent()
        ? List.of()
        : checkpoints.release(run.orElseGet(() -> unloaded(config, Caller.FINISH)));
  }

  private record Begun(Run run, Stored stored) {}

  private Begun begin(C config, Caller caller, boolean claims) {
    String name = name(config);
    boolean isRun = caller == Caller.START || caller == Caller.RESUME || caller == Caller.STEP;
    boolean mayBeSubgraph = isRun || (caller == Caller.UPDATE && Caller.isSubgraphNode());
    Run parent = null;
    Place place = null;
    for (Place.Split split : mayBeSubgraph ? Place.splits(name) : List.<Place.Split>of()) {
      Optional<Run> found = runs.at(split.parent(), split.node(), config, token(config));
      if (found.isPresent()) {
        parent = found.get();
        place = parent.place.child(split.node());
      }
    }
    if (parent == null) {
      if (isRun && configs.threadIdOf(config).isEmpty()) {
        client.warnings.once(NO_THREAD_ID);
      }
      Place root = locate(name);
      Peers peers = peersByThread.getUnchecked(root.threadId());
      Optional<BlockingCall> call = BlockingCall.current();
      if (expectation(config).isPresent()) {
        peers.claim().ifPresent(Claim::endIfOver);
      }
      return peers.loading(() -> beginWriter(config, caller, claims, root, peers, call));
    }
    Stored stored = get(config, place);
    parent.writer.observe(stored.revision());
    // These runtimes start a subgraph from the state that it ended with last time.
    Owner.Builder owner = Owner.newBuilder().setPersistent(true);
    owner.setNamespace(parent.place.namespace()).setCheckpointId(parent.checkpointId);
    return new Begun(new Run(name, place, parent.writer, owner.build(), parent), stored);
  }

  private Begun beginWriter(
      C config,
      Caller caller,
      boolean claims,
      Place place,
      Peers peers,
      Optional<BlockingCall> call) {
    client.session.unanswered.withdraw(place.threadId());
    Stored stored = get(config, place);
    Stored latest = place.isRoot() ? null : latest(place);
    Optional<Expectation> expected = expectation(config);
    String latestId = latest == null ? stored.headId() : latest.checkpoint().getId();
    expected.ifPresent(it -> it.require(latestId, stored.revision(), stored.headId()));

    Writer.Check check = onConflict == OnConflict.ERROR ? Writer.Check.REVISION : Writer.Check.NONE;
    Optional<Writer> enclosing = Optional.empty();
    if (expected.isPresent()) {
      check = claims ? Writer.Check.REVISION : Writer.Check.CLAIM;
    } else {
      enclosing = runs.enclosing(name(config), stored.revision(), token(config));
    }
    var writer =
        new Writer(
            client, peers, enclosing, call, check, stored.revision(), leaseId(config, place));
    boolean takesOver =
        switch (caller) {
          case START, STEP -> true;
          case RESUME, UPDATE -> !GraphCheckpoints.isEmpty(stored);
          default -> false;
        };
    // A caller that expects can still be refused by a claim, and must then have harmed nobody.
    if (takesOver && expected.isEmpty() && enclosing.isEmpty()) {
      peers.supersedeOthers(writer, caller == Caller.RESUME);
    }
    Owner owner = latest == null ? null : latest.checkpoint().getOwner();
    return new Begun(new Run(name(config), place, writer, owner, null), stored);
  }

  private Stored get(C config, Place place) {
    String id = configs.checkpointIdOf(config).orElse("");
    return client.session.get(
        GraphCheckpoints.request(place, id).setLeaseId(leaseId(config, place)));
  }

  private Optional<Expectation> expectation(C config) {
    return Expectation.carriedBy(configs, config)
        .filter(it -> configs.checkpointIdOf(config).equals(Optional.of(it.checkpointId())));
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
  private Run unloaded(C config, Caller caller) {
    Begun begun = begin(config, caller, false);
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

  private ThreadChanges.Builder changes(C config) {
    if (!(configs.metadataOf(config, LABELS).orElse(Map.of()) instanceof Map<?, ?> given)) {
      throw new InvalidArgumentException(LABELS + " must be a Map of text to text.");
    }
    Map<String, String> labels = new HashMap<>();
    given.forEach((key, value) -> labels.put(String.valueOf(key), String.valueOf(value)));
    ThreadChanges.Builder changes = retention.toBuilder();
    for (String name : fixedLabels) {
      Optional.ofNullable(labels.remove(name))
          .or(() -> configs.metadataOf(config, name).map(String::valueOf))
          .ifPresent(value -> changes.putFixedLabels(name, value));
    }
    return changes.putAllLabels(labels);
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
