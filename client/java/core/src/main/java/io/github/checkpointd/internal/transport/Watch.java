package io.github.checkpointd.internal.transport;

import com.google.common.cache.CacheBuilder;
import com.google.common.collect.AbstractIterator;
import com.google.common.collect.Streams;
import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.UnavailableException;
import io.github.checkpointd.v1.WatchRequest;
import io.github.checkpointd.v1.WatchResponse;
import io.grpc.Context;
import io.grpc.StatusRuntimeException;
import java.lang.System.Logger.Level;
import java.util.ArrayDeque;
import java.util.Iterator;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** The stream Watch, which goes on by itself when its server restarts. */
public final class Watch extends AbstractIterator<Optional<io.github.checkpointd.v1.Thread>> {
  private static final System.Logger LOG = System.getLogger("io.github.checkpointd");
  private static final int REMEMBERED_ROWS = 100_000;
  private static final long FIRST_PAUSE_MS = 50;
  private static final long LONGEST_PAUSE_MS = 1000;

  private final Connection connection;
  private final WatchRequest request;
  private final Context.CancellableContext life;
  private final Queue<Optional<io.github.checkpointd.v1.Thread>> changes = new ArrayDeque<>();
  // The server can repeat a row, so this keeps a hash of the last that was given for each thread.
  private final Map<String, Integer> given =
      CacheBuilder.newBuilder().maximumSize(REMEMBERED_ROWS).<String, Integer>build().asMap();
  private final CompletableFuture<Void> begun = new CompletableFuture<>();
  private Iterator<WatchResponse> call;

  private Watch(Connection connection, WatchRequest request) {
    this.connection = connection;
    this.request = request;
    this.life = connection.life.withCancellation();
  }

  /** An empty item says that the thread which is watched by its id does not exist. */
  public static Stream<Optional<io.github.checkpointd.v1.Thread>> open(
      Connection connection, WatchRequest request) {
    if (connection.life.isCancelled()) {
      throw new UnavailableException("The client is closed.");
    }
    var watch = new Watch(connection, request);
    return Streams.stream(watch).onClose(watch.life::close);
  }

  @Override
  protected Optional<io.github.checkpointd.v1.Thread> computeNext() {
    try {
      if (!begun.isDone()) {
        // Until the first answer the client's timeout holds, so that a wrong address is an error.
        begun
            .orTimeout(connection.timeout.toMillis(), TimeUnit.MILLISECONDS)
            .whenComplete((none, late) -> Optional.ofNullable(late).ifPresent(life::cancel));
      }
      while (changes.isEmpty() && !isOver()) {
        nextResponse().ifPresent(this::note);
      }
    } catch (RuntimeException e) {
      life.close();
      throw e;
    }
    if (!isOver()) {
      return changes.remove();
    }
    life.close();
    if (life.cancellationCause() != null) {
      throw new UnavailableException(
          "No answer from checkpointd at %s. Check that it runs there, and that both sides agree on TLS."
              .formatted(connection.address()));
    }
    return endOfData();
  }

  private boolean isOver() {
    return life.isCancelled() || Thread.currentThread().isInterrupted();
  }

  /** It is empty once the watch is over. */
  private Optional<WatchResponse> nextResponse() {
    long lostAt = 0;
    boolean hasWarned = false;
    for (long pause = FIRST_PAUSE_MS; !isOver(); pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      try {
        if (call == null) {
          life.run(() -> call = connection.stub().watch(request));
        }
        if (call.hasNext()) {
          begun.complete(null);
          return Optional.of(call.next());
        }
      } catch (StatusRuntimeException failure) {
        CheckpointdException error = Statuses.translate(failure, connection.address());
        if (!(error instanceof UnavailableException) || Statuses.isCertificateFailure(failure)) {
          throw error;
        }
        lostAt = lostAt == 0 ? System.nanoTime() : lostAt;
        if (!hasWarned && !isOver() && System.nanoTime() - lostAt > connection.timeout.toNanos()) {
          LOG.log(Level.WARNING, "A watch is tried again until it works. " + error.getMessage());
          hasWarned = true;
        }
      }
      call = null;
      if (!isOver() && Connection.sleep(ThreadLocalRandom.current().nextLong(pause / 2, pause))) {
        connection.channel.resetConnectBackoff();
      }
    }
    return Optional.empty();
  }

  private void note(WatchResponse response) {
    if (response.getGone()) {
      note(request.getThreadId(), Optional.empty());
    }
    response.getThreadsList().forEach(row -> note(row.getThreadId(), Optional.of(row)));
  }

  private void note(String threadId, Optional<io.github.checkpointd.v1.Thread> row) {
    Integer hash = row.hashCode();
    if (!hash.equals(given.put(threadId, hash))) {
      changes.add(row);
    }
  }
}
