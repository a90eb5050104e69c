package io.github.checkpointd.internal.transport;

import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.OutcomeUnknownException;
import io.github.checkpointd.UnavailableException;
import io.github.checkpointd.v1.CheckpointServiceGrpc;
import io.github.checkpointd.v1.CheckpointServiceGrpc.CheckpointServiceBlockingStub;
import io.grpc.Context;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.MetadataUtils;
import java.time.Duration;
import java.time.Instant;
import java.time.InstantSource;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Function;

/** Sends a call until it is answered or its time is up. Each attempt is the same request. */
public final class Connection implements AutoCloseable {
  // The server remembers its answers for longer, which is what makes a retry safe.
  private static final Duration LONGEST = Duration.ofMinutes(10);
  private static final Duration AFTER_INTERRUPT = Duration.ofSeconds(5);
  private static final Duration HEALTH_CHECK = Duration.ofSeconds(3);
  // A call ends at its deadline. One that ends this much later was in a process that stood still.
  private static final long FROZEN_MS = 250;
  private static final long FIRST_PAUSE_MS = 50;
  private static final long LONGEST_PAUSE_MS = 2000;
  private static final boolean TRACED =
      Connection.class.getClassLoader().getResource("io/opentelemetry/api/trace/Span.class")
          != null;

  final ManagedChannel channel;
  final Duration timeout;
  // The watches live in this context, so that closing ends them.
  final Context.CancellableContext life = Context.ROOT.withCancellation();

  private final String address;
  private final String token;
  // This is the wall clock, because the monotonic one may stop while the machine is suspended.
  private final InstantSource clock;
  private final List<CallListener> listeners = new CopyOnWriteArrayList<>();
  // Each write shares this lock, so that closing can wait for them all.
  private final ReadWriteLock writes = new ReentrantReadWriteLock();

  public Connection(Endpoint endpoint, String token, Duration timeout) {
    this(endpoint, token, timeout, InstantSource.system());
  }

  Connection(Endpoint endpoint, String token, Duration timeout, InstantSource clock) {
    if (timeout.isNegative() || timeout.isZero() || timeout.compareTo(LONGEST) > 0) {
      throw new InvalidArgumentException("The timeout must be above zero and at most 10 minutes.");
    }
    if (token != null && !token.matches("\\p{Graph}+")) {
      throw new InvalidArgumentException("The token must be printable ASCII without spaces.");
    }
    this.address = endpoint.address();
    this.token = token;
    this.timeout = timeout;
    this.clock = clock;
    this.channel = endpoint.open();
  }

  public static String randomId() {
    return UUID.randomUUID().toString();
  }

  public String address() {
    return address;
  }

  public void listen(CallListener listener) {
    listeners.add(listener);
  }

  /** Throws within a few seconds unless the server says that it serves. */
  public void checkHealth() {
    if (!send(HealthCheck::isServing, false, HEALTH_CHECK)) {
      throw new UnavailableException(
          "checkpointd at %s is not serving: it is stopping, or cannot use its database. Its log says which."
              .formatted(address));
    }
  }

  public <T> T read(Function<CheckpointServiceBlockingStub, T> call) {
    return timed(call, false, timeout);
  }

  /**
   * An interrupt, as when a run is cancelled, leaves the write a few seconds to get its answer. A
   * write that was given up could land at any time, and make the next run fail.
   */
  public <T> T write(Function<CheckpointServiceBlockingStub, T> call) {
    return write(timeout, call);
  }

  /** For a write that is of no use after some time. */
  public <T> T write(Duration within, Function<CheckpointServiceBlockingStub, T> call) {
    writes.readLock().lock();
    try {
      return timed(call, true, within.compareTo(timeout) < 0 ? within : timeout);
    } finally {
      writes.readLock().unlock();
    }
  }

  private <T> T timed(
      Function<CheckpointServiceBlockingStub, T> call, boolean write, Duration time) {
    var timing = new Timing();
    RuntimeException error = null;
    try {
      return send(stub -> call.apply(stub.withInterceptors(timing)), write, time);
    } catch (RuntimeException e) {
      error = e;
      throw e;
    } finally {
      timing.report(listeners, error);
    }
  }

  private <T> T send(
      Function<CheckpointServiceBlockingStub, T> call, boolean write, Duration time) {
    Deadline deadline = after(time);
    Instant safeUntil = clock.instant().plus(LONGEST);
    CheckpointServiceBlockingStub stub = stub();
    boolean mayBeStored = false;
    boolean interrupted = false;
    try {
      for (long pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
        if (channel.isShutdown()) {
          throw giveUp(new UnavailableException("The client is closed."), mayBeStored);
        }
        if (write && Thread.interrupted()) {
          interrupted = true;
          deadline = deadline.minimum(after(AFTER_INTERRUPT));
        }
        try {
          return call.apply(stub.withDeadline(deadline));
        } catch (StatusRuntimeException failure) {
          CheckpointdException error = Statuses.translate(failure, address);
          if (!(error instanceof UnavailableException)) {
            throw error;
          }
          boolean unavailable = !(error instanceof Statuses.Overloaded);
          mayBeStored |= write && unavailable && !Statuses.neverSent(failure);
          if (failure.getStatus().getCode() == Status.Code.DEADLINE_EXCEEDED) {
            // The connection may be dead without anyone having said so. Later calls get a new one.
            channel.enterIdle();
          }
          if (!interrupted && deadline.timeRemaining(TimeUnit.MILLISECONDS) < -FROZEN_MS) {
            // The time went to a freeze, as on a serverless host, and says nothing of the server.
            deadline = after(time);
          }
          deadline = deadline.minimum(after(Duration.between(clock.instant(), safeUntil)));
          long wait = ThreadLocalRandom.current().nextLong(pause / 2, pause + 1);
          if (Statuses.isCertificateFailure(failure)
              || deadline.timeRemaining(TimeUnit.MILLISECONDS) <= wait + FIRST_PAUSE_MS
              || (!sleep(wait) && !write)) {
            throw giveUp(error, mayBeStored);
          }
          if (unavailable) {
            // gRPC's own pause between connections grows to two minutes.
            channel.resetConnectBackoff();
          }
        }
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  CheckpointServiceBlockingStub stub() {
    return CheckpointServiceGrpc.newBlockingStub(channel)
        .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers()), new UnicodeOnly());
  }

  private static Deadline after(Duration time) {
    return Deadline.after(time.toNanos(), TimeUnit.NANOSECONDS);
  }

  private static CheckpointdException giveUp(CheckpointdException error, boolean mayBeStored) {
    return mayBeStored
        ? new OutcomeUnknownException(
            "The outcome of a write is unknown: read the thread or the item to see whether it was stored. "
                + error.getMessage())
        : new UnavailableException(error.getMessage());
  }

  /** Returns false if the Java thread was interrupted. Its interrupt flag then stays set. */
  public static boolean sleep(long millis) {
    try {
      Thread.sleep(millis);
      return true;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
  }

  private Metadata headers() {
    var headers = new Metadata();
    if (token != null) {
      put(headers, "authorization", "Bearer " + token);
    }
    if (TRACED) {
      TraceContext.inject(headers);
    }
    return headers;
  }

  static void put(Metadata headers, String name, String value) {
    headers.put(Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER), value);
  }

  /** Returns when the writes in flight have been answered or have timed out. */
  public void awaitWrites() {
    writes.writeLock().lock();
    writes.writeLock().unlock();
  }

  /** Calls in flight are still answered, but are not tried again. */
  @Override
  public void close() {
    life.close();
    channel.shutdown();
  }
}
