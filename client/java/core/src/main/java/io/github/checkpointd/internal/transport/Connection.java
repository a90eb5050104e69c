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
import java.util.UUID;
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
  private static final long FIRST_PAUSE_MS = 50;
  private static final long LONGEST_PAUSE_MS = 2000;
  private static final boolean TRACED =
      Connection.class.getClassLoader().getResource("io/opentelemetry/api/trace/Span.class")
          != null;

  private final ManagedChannel channel;
  private final String address;
  private final String token;
  private final Duration timeout;
  // Each write shares this lock, so that closing can wait for them all.
  private final ReadWriteLock writes = new ReentrantReadWriteLock();

  public Connection(Endpoint endpoint, String token, Duration timeout) {
    if (timeout.isNegative() || timeout.isZero() || timeout.compareTo(LONGEST) > 0) {
      throw new InvalidArgumentException("The timeout must be above zero and at most 10 minutes.");
    }
    if (token != null && !token.matches("\\p{Graph}+")) {
      throw new InvalidArgumentException("The token must be printable ASCII without spaces.");
    }
    this.address = endpoint.address();
    this.token = token;
    this.timeout = timeout;
    this.channel = endpoint.open();
  }

  public static String randomId() {
    return UUID.randomUUID().toString();
  }

  public <T> T read(Function<CheckpointServiceBlockingStub, T> call) {
    return send(call, false, timeout);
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
      return send(call, true, within.compareTo(timeout) < 0 ? within : timeout);
    } finally {
      writes.readLock().unlock();
    }
  }

  private <T> T send(
      Function<CheckpointServiceBlockingStub, T> call, boolean write, Duration time) {
    Deadline deadline = Deadline.after(time.toNanos(), TimeUnit.NANOSECONDS);
    CheckpointServiceBlockingStub stub =
        CheckpointServiceGrpc.newBlockingStub(channel)
            .withInterceptors(
                MetadataUtils.newAttachHeadersInterceptor(headers()), new UnicodeOnly());
    boolean mayBeStored = false;
    boolean interrupted = false;
    // A caller inside a cancelled gRPC request of its own must still be able to save.
    Context outer = Context.ROOT.attach();
    try {
      for (long pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
        if (channel.isShutdown()) {
          throw giveUp(new UnavailableException("The client is closed."), mayBeStored);
        }
        if (write && Thread.interrupted()) {
          interrupted = true;
          deadline =
              deadline.minimum(Deadline.after(AFTER_INTERRUPT.toNanos(), TimeUnit.NANOSECONDS));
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
      Context.ROOT.detach(outer);
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static CheckpointdException giveUp(CheckpointdException error, boolean mayBeStored) {
    return mayBeStored
        ? new OutcomeUnknownException(
            "The outcome of a write is unknown: read the thread to see whether it was stored. "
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
    channel.shutdown();
  }
}
