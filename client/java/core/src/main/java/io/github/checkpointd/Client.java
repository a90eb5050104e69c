package io.github.checkpointd;

import io.github.checkpointd.internal.Times;
import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.encoding.Codec;
import io.github.checkpointd.internal.encoding.Previews;
import io.github.checkpointd.internal.session.Incoming;
import io.github.checkpointd.internal.session.Session;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.internal.session.ThreadListing;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.internal.transport.Endpoint;
import io.github.checkpointd.internal.transport.Statuses;
import io.github.checkpointd.internal.transport.Watch;
import io.github.checkpointd.v1.Condition;
import io.github.checkpointd.v1.DeleteRequest;
import io.github.checkpointd.v1.LiftHoldRequest;
import io.github.checkpointd.v1.ListThreadsRequest;
import io.github.checkpointd.v1.PlaceHoldRequest;
import io.github.checkpointd.v1.PutResponse;
import io.github.checkpointd.v1.ReleaseRequest;
import io.github.checkpointd.v1.TagRequest;
import io.github.checkpointd.v1.UndoRequest;
import io.github.checkpointd.v1.UntagRequest;
import io.github.checkpointd.v1.WatchRequest;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * A connection to checkpointd, for plain state and under the savers. Share one between threads.
 *
 * <p>Calls block, retry until the timeout, and throw subclasses of {@link CheckpointdException}. A
 * write that returns is committed.
 */
public final class Client implements AutoCloseable {
  final Connection connection;
  final Session session;
  final Codec codec;
  final Warnings warnings = new Warnings();
  final Set<Claim> claims = ConcurrentHashMap.newKeySet();
  private volatile boolean closed;

  private Client(Builder settings) {
    codec = new Codec(settings.allowedTypes, settings.messages);
    var endpoint =
        new Endpoint(settings.address, settings.tlsCa, settings.tlsCert, settings.tlsKey);
    connection = new Connection(endpoint, settings.token, settings.timeout);
    session = new Session(connection, settings.cacheBytes);
  }

  /** The connection is made by the first call. */
  public static Client connect(String address) {
    return builder().address(address).build();
  }

  /** Starts from the CHECKPOINTD_* variables of the environment. */
  public static Builder builder() {
    return new Builder();
  }

  /** Appends a checkpoint, and creates the thread if needed. */
  public Checkpoint put(String threadId, Map<String, ?> values) {
    return put(threadId, values, options -> {});
  }

  public Checkpoint put(String threadId, Map<String, ?> values, Consumer<Options.Put> options) {
    Options.Put put = chosen(new Options.Put(), options);
    put.request.setThreadId(threadId).setCondition(put.condition);
    put.request.setChanges(put.changes.request.getChanges());
    var checkpoint = put.request.getCheckpointBuilder();
    checkpoint.setMetadata(Session.whole(codec.toTrees(put.metadata)));
    Map<String, Object> trees = codec.toTrees(values);
    Previews.of(trees).ifPresent(checkpoint::setPreview);
    PutResponse saved = session.put(put.request.build(), trees);
    return new CheckpointRecord(
        threadId,
        saved.getCheckpointId(),
        saved.getRevision(),
        new LinkedHashMap<>(values),
        new LinkedHashMap<>(put.metadata),
        List.copyOf(checkpoint.getNextList()),
        List.of(),
        saved.getParentId(),
        "",
        "",
        "",
        Times.instant(saved.getCreateTime()),
        List.of(),
        List.of());
  }

  /** The latest checkpoint. Empty means that there is none: a read that fails throws. */
  public Optional<Checkpoint> get(String threadId) {
    return get(threadId, options -> {});
  }

  public Optional<Checkpoint> get(String threadId, Consumer<Options.Get> options) {
    Stored stored = session.get(chosen(new Options.Get(), options).request.setThreadId(threadId));
    return stored.checkpoint() == null
        ? Optional.empty()
        : Optional.of(checkpoint(threadId, stored));
  }

  /** The history, newest first. It is fetched as it is read, and need not be closed. */
  public Stream<Checkpoint> list(String threadId) {
    return list(threadId, options -> {});
  }

  public Stream<Checkpoint> list(String threadId, Consumer<Options.History> options) {
    Options.History history = chosen(new Options.History(), options);
    if (history.filter != null) {
      history.request.setFilter(Session.whole(codec.toTrees(history.filter)));
    }
    return session
        .list(history.request.setThreadId(threadId).build())
        .map(stored -> checkpoint(threadId, stored));
  }

  /** Makes an independent thread from the latest checkpoint and its ancestors. */
  public ThreadInfo fork(String threadId, String targetThreadId) {
    return fork(threadId, targetThreadId, options -> {});
  }

  public ThreadInfo fork(String threadId, String targetThreadId, Consumer<Options.Fork> options) {
    var request = chosen(new Options.Fork(), options).request;
    request
        .setThreadId(threadId)
        .setTargetThreadId(targetThreadId)
        .setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(connection.write(stub -> stub.fork(request.build())).getThread());
  }

  /** Erases a thread. False if there was none. */
  public boolean delete(String threadId) {
    return delete(threadId, options -> {});
  }

  public boolean delete(String threadId, Consumer<Options.Write> options) {
    return deleteIf(threadId, chosen(new Options.Write(), options).condition.build());
  }

  boolean deleteIf(String threadId, Condition condition) {
    var request = DeleteRequest.newBuilder().setThreadId(threadId).setCondition(condition);
    request.setRequestId(Connection.randomId());
    session.forget(threadId);
    return session
        .unanswered
        .write(threadId, request.getRequestId(), stub -> stub.delete(request.build()))
        .getDeleted();
  }

  /**
   * Archives the history. The thread then reads as empty and can be used again.
   *
   * @return the generation that now holds the history, or 0 if there was none
   */
  public int release(String threadId) {
    return release(threadId, options -> {});
  }

  public int release(String threadId, Consumer<Options.Write> options) {
    return releaseIf(threadId, chosen(new Options.Write(), options).condition.build());
  }

  int releaseIf(String threadId, Condition condition) {
    var request = ReleaseRequest.newBuilder().setThreadId(threadId).setCondition(condition);
    request.setRequestId(Connection.randomId());
    session.forget(threadId);
    try {
      return session
          .unanswered
          .write(threadId, request.getRequestId(), stub -> stub.release(request.build()))
          .getGeneration();
    } catch (CheckpointdException e) {
      if (!Statuses.isUnimplemented(e)) {
        throw e;
      }
      // Release 0.1.0 ignores these fields in a Put, but refuses them here.
      request.getConditionBuilder().clearMinRevision().clearRespectClaim();
      return connection.write(stub -> stub.release(request.build())).getGeneration();
    }
  }

  /** What is known of a thread without reading its state. */
  public Optional<ThreadInfo> getThread(String threadId) {
    return listThreads(only -> only.request.setThreadId(named(threadId))).findFirst();
  }

  /** In a listing or a watch, no id would mean every thread. */
  private static String named(String threadId) {
    if (threadId.isEmpty()) {
      throw new InvalidArgumentException("The thread id is empty.");
    }
    return threadId;
  }

  /**
   * Erases each thread that matches, one at a time, and returns how many went. An idle time spares
   * threads that are exempt from expiry.
   */
  public long deleteThreads(Consumer<Options.Threads> options) {
    return new Erasure(this).deleteThreads(options);
  }

  /**
   * The most recently written first. No state is read. If some threads are damaged, the stream
   * gives all the others and then throws {@link DataLossException}.
   */
  public Stream<ThreadInfo> listThreads() {
    return listThreads(options -> {});
  }

  public Stream<ThreadInfo> listThreads(Consumer<Options.Threads> options) {
    return rows(chosen(new Options.Threads(), options).request).map(ThreadInfoRecord::of);
  }

  Stream<io.github.checkpointd.v1.Thread> rows(ListThreadsRequest.Builder request) {
    return new ThreadListing(connection, request).stream();
  }

  /**
   * The thread's row now and after each change, or an empty one while there is no such thread. It
   * promises the latest state, and not every event. Reading blocks, and goes on across restarts of
   * the server, until the stream or the client is closed or the reader is interrupted.
   */
  public Stream<Optional<ThreadInfo>> watch(String threadId) {
    var request = WatchRequest.newBuilder().setThreadId(named(threadId));
    return Watch.open(connection, request.build()).map(row -> row.map(ThreadInfoRecord::of));
  }

  /**
   * The rows that match, and then each that is new or has changed, as in {@link #watch}. Those that
   * no longer match are not reported.
   */
  public Stream<ThreadInfo> watchThreads(Consumer<Options.Threads> options) {
    var query = chosen(new Options.Threads(), options).request;
    if (query.hasIdleFor() || !query.getPageToken().isEmpty()) {
      throw new InvalidArgumentException("watchThreads takes only labels, status and next.");
    }
    var request = WatchRequest.newBuilder().putAllLabels(query.getLabelsMap());
    request.setStatus(query.getStatus()).setNext(query.getNext());
    return Watch.open(connection, request.build())
        .map(row -> ThreadInfoRecord.of(row.orElseThrow()));
  }

  /** Appends the state from before the last run. A second undo goes further back. */
  public ThreadInfo undo(String threadId) {
    return undo(threadId, options -> {});
  }

  public ThreadInfo undo(String threadId, Consumer<Options.Write> options) {
    var request = UndoRequest.newBuilder().setThreadId(threadId);
    request.setCondition(chosen(new Options.Write(), options).condition);
    request.setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(connection.write(stub -> stub.undo(request.build())).getThread());
  }

  /** Appends the state of a checkpoint. No node runs, and nothing is removed. */
  public ThreadInfo restore(String threadId, String checkpointId) {
    return restore(threadId, checkpointId, options -> {});
  }

  public ThreadInfo restore(
      String threadId, String checkpointId, Consumer<Options.Restore> options) {
    Options.Restore restore = chosen(new Options.Restore(), options);
    var request = restore.request.setThreadId(threadId).setCheckpointId(checkpointId);
    request.setCondition(restore.condition).setRequestId(Connection.randomId());
    Map<String, Object> trees = codec.toTrees(restore.values);
    trees.forEach((key, tree) -> request.putValues(key, Session.whole(tree)));
    Previews.of(trees).ifPresent(request::setPreview);
    return ThreadInfoRecord.of(connection.write(stub -> stub.restore(request.build())).getThread());
  }

  /** Names the latest checkpoint, which keeps it from being pruned. A name in use is moved. */
  public ThreadInfo tag(String threadId, String name) {
    return tag(threadId, name, "");
  }

  public ThreadInfo tag(String threadId, String name, String checkpointId) {
    var request = TagRequest.newBuilder().setThreadId(threadId).setName(name);
    request.setCheckpointId(checkpointId).setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(connection.write(stub -> stub.tag(request.build())).getThread());
  }

  public ThreadInfo untag(String threadId, String name) {
    var request = UntagRequest.newBuilder().setThreadId(threadId).setName(name);
    request.setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(connection.write(stub -> stub.untag(request.build())).getThread());
  }

  /** Keeps all of the thread from expiry and removal. It takes admin access, as lifting does. */
  public ThreadInfo hold(String threadId, String reason) {
    var request = PlaceHoldRequest.newBuilder().setThreadId(threadId).setReason(reason);
    request.setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(
        connection.write(stub -> stub.placeHold(request.build())).getThread());
  }

  public ThreadInfo liftHold(String threadId) {
    var request = LiftHoldRequest.newBuilder().setThreadId(threadId);
    request.setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(
        connection.write(stub -> stub.liftHold(request.build())).getThread());
  }

  /** The open interrupts, in the order in which they were asked. No state is read. */
  public List<Interrupt> interrupts(String threadId) {
    return rows(ListThreadsRequest.newBuilder()
            .setThreadId(named(threadId))
            .setWithInterrupts(true))
        .flatMap(row -> row.getInterruptsList().stream())
        .map(asked -> InterruptRecord.of(asked, codec))
        .toList();
  }

  /**
   * Stores an answer beside an open interrupt. It resumes nothing.
   *
   * @throws ConflictException if somebody has answered already
   * @throws NotFoundException if the interrupt is not open
   */
  public void answer(String threadId, String interruptId, Object value) {
    answer(threadId, interruptId, value, options -> {});
  }

  public void answer(
      String threadId, String interruptId, Object value, Consumer<Options.Answer> options) {
    var request = chosen(new Options.Answer(), options).request.setThreadId(threadId);
    request.setInterruptId(interruptId).setValue(Session.whole(codec.toTree(value)));
    request.setRequestId(Connection.randomId());
    connection.write(stub -> stub.answer(request.build()));
  }

  /** Changes labels and retention. The revision stays. */
  public ThreadInfo updateThread(String threadId, Consumer<Options.Changes> changes) {
    var request = chosen(new Options.Changes(), changes).request;
    request.setThreadId(threadId).setRequestId(Connection.randomId());
    return ThreadInfoRecord.of(
        connection.write(stub -> stub.updateThread(request.build())).getThread());
  }

  /** Removes part of the history, and returns how many checkpoints went. */
  public long prune(String threadId, Consumer<Options.Prune> options) {
    Options.Prune prune = chosen(new Options.Prune(), options);
    prune
        .request
        .setThreadId(threadId)
        .setRequestId(Connection.randomId())
        .setCondition(prune.condition);
    return connection.write(stub -> stub.prune(prune.request.build())).getRemovedCheckpoints();
  }

  /** Holds a thread. Until the lease is closed, only writes that name it are accepted. */
  public Lease lease(String threadId) {
    return lease(threadId, options -> {});
  }

  public Lease lease(String threadId, Consumer<Options.Hold> options) {
    return Lease.acquire(this, threadId, chosen(new Options.Hold(), options));
  }

  /**
   * Causes a side effect unless the key has a receipt, and returns the recorded result.
   *
   * @throws EffectUnknownException if an earlier attempt began and recorded no result, because it
   *     threw, died or is still running
   * @throws ReceiptMismatchException if the key was used with other arguments
   */
  public <T, E extends Exception> T once(
      String threadId, String key, Object arguments, Effect<T, E> effect) throws E {
    return once(threadId, key, arguments, effect, Receipts.<T, E>refuse(key));
  }

  /**
   * As the other form, but {@code ifUnknown} finds out an unknown outcome, and its result is
   * recorded.
   */
  public <T, E extends Exception> T once(
      String threadId, String key, Object arguments, Effect<T, E> effect, Effect<T, E> ifUnknown)
      throws E {
    return receipts(threadId, "").once(key, arguments, effect, ifUnknown);
  }

  Receipts receipts(String threadId, String leaseId) {
    return new Receipts(connection, codec, threadId, leaseId);
  }

  private Checkpoint checkpoint(String threadId, Stored stored) {
    var checkpoint = stored.checkpoint();
    Object metadata = Incoming.whole(checkpoint.getMetadata());
    List<Checkpoint.Write> writes = new ArrayList<>();
    for (var task : checkpoint.getWritesList()) {
      for (var write : task.getWritesList()) {
        Object value = codec.fromTree(write.getKey(), stored.values().tree(write.getValue()));
        writes.add(new Checkpoint.Write(task.getTaskId(), write.getKey(), value));
      }
    }
    return new CheckpointRecord(
        threadId,
        checkpoint.getId(),
        stored.revision(),
        codec.fromTrees(stored.values().trees(checkpoint.getValuesMap(), new HashMap<>())),
        codec.fromTrees(metadata instanceof Map<?, ?> map ? map : Map.of()),
        List.copyOf(checkpoint.getNextList()),
        List.copyOf(checkpoint.getNodesList()),
        checkpoint.getParentId(),
        checkpoint.getNamespace(),
        checkpoint.getRuntime(),
        checkpoint.getRunId(),
        Times.instant(checkpoint.getCreateTime()),
        List.copyOf(checkpoint.getDeltaKeysList()),
        List.copyOf(writes));
  }

  static <T> T chosen(T defaults, Consumer<T> options) {
    options.accept(defaults);
    return defaults;
  }

  boolean isClosed() {
    return closed;
  }

  /** Waits for the writes in flight, and ends the claims of the runs that are left. */
  @Override
  public void close() {
    closed = true;
    connection.awaitWrites();
    claims.forEach(Claim::end);
    connection.close();
  }

  /** The settings of a client. */
  public static final class Builder {
    private String address = variable("ADDRESS").orElse("127.0.0.1:7733");
    private String token = variable("TOKEN").orElse(null);
    private Path tlsCa = variable("TLS_CA").map(Path::of).orElse(null);
    private Path tlsCert = variable("TLS_CERT").map(Path::of).orElse(null);
    private Path tlsKey = variable("TLS_KEY").map(Path::of).orElse(null);
    private Duration timeout = Duration.ofSeconds(30);
    private long cacheBytes = 64 << 20;
    private List<String> allowedTypes = List.of();
    private MessageLibrary messages;

    private Builder() {}

    private static Optional<String> variable(String name) {
      return Optional.ofNullable(System.getenv("CHECKPOINTD_" + name)).filter(v -> !v.isEmpty());
    }

    /** HOST:PORT. The prefix {@code tls://}, or any TLS file, turns TLS on. */
    public Builder address(String address) {
      this.address = Objects.requireNonNull(address, "address");
      return this;
    }

    /** A bearer token. */
    public Builder token(String token) {
      this.token = token;
      return this;
    }

    /** The authorities to trust instead of the JVM's, as PEM. */
    public Builder tlsCa(Path file) {
      this.tlsCa = file;
      return this;
    }

    /** This client's certificate for mutual TLS, as PEM. */
    public Builder tlsCert(Path file) {
      this.tlsCert = file;
      return this;
    }

    /** The key of that certificate, as PEM in PKCS #8. */
    public Builder tlsKey(Path file) {
      this.tlsKey = file;
      return this;
    }

    /** For one call with all its retries: 30 seconds unless set, and at most 10 minutes. */
    public Builder timeout(Duration timeout) {
      this.timeout = Objects.requireNonNull(timeout, "timeout");
      return this;
    }

    /**
     * The size of the cache of values that need not be sent or fetched again: 64 MiB unless set.
     */
    public Builder cacheBytes(long bytes) {
      if (bytes < 0) {
        throw new InvalidArgumentException("cacheBytes cannot be negative. 0 turns the cache off.");
      }
      this.cacheBytes = bytes;
      return this;
    }

    /**
     * The only classes and packages, beside the JDK's, that stored values are built as. Those named
     * here may also be stored through Java serialization.
     */
    public Builder allowTypes(String... classesOrPackages) {
      this.allowedTypes = List.of(classesOrPackages);
      return this;
    }

    /** Needed only to prefer LangChain4j when Spring AI is on the class path too. */
    public Builder messages(MessageLibrary library) {
      this.messages = library;
      return this;
    }

    public Client build() {
      return new Client(this);
    }
  }
}
