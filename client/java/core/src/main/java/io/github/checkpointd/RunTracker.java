package io.github.checkpointd;

import static io.github.checkpointd.GraphSaver.BEFORE_EDGE;
import static io.github.checkpointd.GraphSaver.END;
import static io.github.checkpointd.GraphSaver.START;

import com.google.common.cache.CacheBuilder;
import com.google.common.cache.CacheLoader;
import com.google.common.cache.LoadingCache;
import io.github.checkpointd.internal.graphs.Configs;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.Owner;
import io.github.checkpointd.v1.ThreadChanges;
import java.lang.ref.WeakReference;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.BooleanSupplier;

/** Follows each run of a saver's graphs, from the load that begins it through its saves. */
final class RunTracker<C> {
  private static final String HIDDEN_RUN =
      "The saver was called outside any run that it can see, directly or through a wrapper that calls it on another Java thread. Checkpoints are stored, and expect and leases still hold. But overlapping and cancelled runs are not refused, lost writes are not noticed, subgraphs become threads of their own, and clearOnFinish is off. Call the saver on the runtime's Java thread, and limit its time with the client's timeout.";
  private static final String NO_SUCH_THREAD =
      "A run names a checkpoint, but its thread is empty. To branch from a checkpoint of another thread, call saver.fork first, or set the saver's option branchById.";
  private static final String NO_THREAD_ID =
      "A run has no thread id, so it shares the thread $default and its state with every other such run. Give each conversation its own id. An agent that is used as a tool may get none: build it without this saver.";

  private final Client client;
  private final ConfigReader<C> reader;
  private final Configs<C> configs;
  private final GraphCheckpoints checkpoints;
  private final Outlines outlines;
  private final Pauses pauses;
  private final OnConflict onConflict;
  private final boolean clearsOnFinish;
  private final boolean branchesById;
  private final Runs runs = new Runs();
  private final LoadingCache<String, Peers> peersByThread =
      CacheBuilder.newBuilder().weakValues().build(CacheLoader.from(Peers::new));

  RunTracker(
      Client client,
      ConfigReader<C> reader,
      Outlines outlines,
      Pauses pauses,
      Options.Saver options) {
    this.client = client;
    this.reader = reader;
    this.configs = reader.configs();
    this.checkpoints = reader.checkpoints();
    this.outlines = outlines;
    this.pauses = pauses;
    this.onConflict = options.onConflict;
    this.clearsOnFinish = options.clearsOnFinish;
    this.branchesById = options.branchesById;
  }

  Optional<GraphCheckpoint> load(C config, Caller caller, Optional<Expectation> expected) {
    if (caller == Caller.UNKNOWN) {
      client.warnings.once(HIDDEN_RUN);
    }
    boolean claims = expected.isPresent() && caller != Caller.UPDATE;
    Optional<String> id = configs.checkpointIdOf(config);
    if (branchesById
        && id.isPresent()
        && expected.isEmpty()
        && reader.locate(reader.name(config)).isRoot()) {
      Branches.fork(
          client, reader.name(config), id.get(), reader.changes(config).getFixedLabelsMap());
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

  String save(C config, Caller caller, GraphCheckpoint checkpoint) {
    Optional<Run> known;
    if (caller == Caller.STEP || caller == Caller.UPDATE) {
      known = runs.saving(reader.name(config), checkpoint, config, reader.token(config));
      if (known.isEmpty() && !checkpoint.node().equals(START)) {
        client.warnings.once(HIDDEN_RUN);
      }
    } else {
      client.warnings.once(HIDDEN_RUN);
      known =
          Expectation.carriedBy(configs, config)
              .flatMap(expected -> runs.take(reader.name(config), expected.checkpointId()));
    }
    // LangGraph4j starts without loading if it releases its threads.
    Run run = known.orElseGet(() -> unloaded(config, caller));
    // The node of an update may be one that the graph has lost, since that is not run again.
    String ran = caller == Caller.STEP ? checkpoint.node() : START;
    outlines.narrow(run, configs.graphNameOf(config), ran, checkpoint.next());
    boolean breaks = caller == Caller.STEP && Outlines.breaks(run, checkpoint);
    ThreadChanges.Builder changes = reader.changes(config);
    outlines.toStore(run).ifPresent(changes::setGraph);
    checkpoints.write(run, checkpoint, caller != Caller.STEP, breaks, changes.build());
    if (caller == Caller.STEP) {
      declare(config, run, checkpoint, breaks);
    } else if (run.place.isRoot()) {
      // Feedback in the config of an update approves nothing.
      declare(configs.configOf(reader.name(config)), run, checkpoint, false);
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

  List<GraphCheckpoint> archive(C config, Caller caller) {
    Optional<Run> run =
        caller == Caller.FINISH
            ? runs.at(reader.name(config), END, config, reader.token(config))
            : Optional.empty();
    return run.filter(it -> it.hasStepped && clears(it)).isPresent()
        ? List.of()
        : checkpoints.release(run.orElseGet(() -> unloaded(config, Caller.FINISH)));
  }

  private record Begun(Run run, Stored stored) {}

  private Begun begin(C config, Caller caller, boolean claims) {
    String name = reader.name(config);
    boolean isRun = caller == Caller.START || caller == Caller.RESUME || caller == Caller.STEP;
    boolean mayBeSubgraph = isRun || (caller == Caller.UPDATE && Caller.isSubgraphNode());
    Run parent = null;
    Place place = null;
    for (Place.Split split : mayBeSubgraph ? Place.splits(name) : List.<Place.Split>of()) {
      Optional<Run> found = runs.at(split.parent(), split.node(), config, reader.token(config));
      if (found.isPresent()) {
        parent = found.get();
        place = parent.place.child(split.node());
      }
    }
    if (parent == null) {
      if (isRun && configs.threadIdOf(config).isEmpty()) {
        client.warnings.once(NO_THREAD_ID);
      }
      Place root = reader.locate(name);
      Peers peers = peersByThread.getUnchecked(root.threadId());
      Optional<BlockingCall> call = BlockingCall.current();
      if (reader.expectation(config).isPresent()) {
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
    Optional<Expectation> expected = reader.expectation(config);
    String latestId = latest == null ? stored.headId() : latest.checkpoint().getId();
    expected.ifPresent(it -> it.require(latestId, stored.revision(), stored.headId()));

    Writer.Check check = onConflict == OnConflict.ERROR ? Writer.Check.REVISION : Writer.Check.NONE;
    Optional<Writer> enclosing = Optional.empty();
    if (expected.isPresent()) {
      check = claims ? Writer.Check.REVISION : Writer.Check.CLAIM;
    } else {
      enclosing = runs.enclosing(reader.name(config), stored.revision(), reader.token(config));
    }
    var writer =
        new Writer(
            client,
            peers,
            enclosing,
            call,
            check,
            stored.revision(),
            reader.leaseId(config, place));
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
    return new Begun(new Run(reader.name(config), place, writer, owner, null), stored);
  }

  private Stored get(C config, Place place) {
    String id = configs.checkpointIdOf(config).orElse("");
    return client.session.get(
        GraphCheckpoints.request(place, id).setLeaseId(reader.leaseId(config, place)));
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
}
