package io.github.checkpointd;

import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.AcquireLeaseRequest;
import io.github.checkpointd.v1.ReleaseLeaseRequest;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** A hold on a thread. It is renewed in the background until it is closed. */
public final class Lease implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger("io.github.checkpointd");
  private static final Duration RELEASE_TIME = Duration.ofSeconds(5);

  private final Client client;
  private final AcquireLeaseRequest request;
  private final Duration ttl;
  private final Thread renewer = new Thread(this::renew, "checkpointd-lease");
  private volatile boolean held = true;

  private Lease(Client client, String threadId, Options.Hold options) {
    this.client = client;
    this.ttl = options.ttl;
    this.request =
        AcquireLeaseRequest.newBuilder()
            .setThreadId(threadId)
            .setLeaseId(Connection.randomId())
            .setTtl(Times.toProto(ttl))
            .setHolder(options.holder)
            .build();
  }

  static Lease acquire(Client client, String threadId, Options.Hold options) {
    var lease = new Lease(client, threadId, options);
    long start = System.nanoTime();
    while (true) {
      try {
        AcquireLeaseRequest attempt = lease.attempt(false);
        client.connection.write(stub -> stub.acquireLease(attempt));
        break;
      } catch (LeaseHeldException refusal) {
        boolean over = options.waitFor.minusNanos(System.nanoTime() - start).isNegative();
        if (over || !Connection.sleep(ThreadLocalRandom.current().nextLong(50, 150))) {
          throw refusal;
        }
      } catch (OutcomeUnknownException unknown) {
        lease.close();
        throw unknown;
      }
    }
    lease.renewer.setDaemon(true);
    lease.renewer.start();
    return lease;
  }

  private AcquireLeaseRequest attempt(boolean renew) {
    return request.toBuilder().setRequestId(Connection.randomId()).setRenew(renew).build();
  }

  private void renew() {
    while (held && Connection.sleep(ttl.toMillis() / 3) && !client.isClosed()) {
      try {
        AcquireLeaseRequest attempt = attempt(true);
        client.connection.write(ttl, stub -> stub.acquireLease(attempt));
      } catch (LeaseLostException | LeaseHeldException lost) {
        held = false;
      } catch (CheckpointdException e) {
        // The server decides whether it is too late, at the next attempt.
        LOG.log(held ? Level.WARNING : Level.DEBUG, "A lease was not renewed: {0}", e.getMessage());
      }
    }
  }

  String id() {
    return request.getLeaseId();
  }

  /** As {@link Client#once(String, String, Object, Effect)}, as the holder of this lease. */
  public <T, E extends Exception> T once(String key, Object arguments, Effect<T, E> effect)
      throws E {
    return once(key, arguments, effect, Receipts.<T, E>refuse(key));
  }

  /**
   * As {@link Client#once(String, String, Object, Effect, Effect)}, as the holder of this lease.
   */
  public <T, E extends Exception> T once(
      String key, Object arguments, Effect<T, E> effect, Effect<T, E> ifUnknown) throws E {
    return client.receipts(request.getThreadId(), id()).once(key, arguments, effect, ifUnknown);
  }

  /** Gives the thread back, also from an interrupted thread. If that fails, the lease runs out. */
  @Override
  public void close() {
    held = false;
    renewer.interrupt();
    boolean interrupted = Thread.interrupted();
    try {
      var release =
          ReleaseLeaseRequest.newBuilder().setThreadId(request.getThreadId()).setLeaseId(id());
      client.connection.write(RELEASE_TIME, stub -> stub.releaseLease(release.build()));
    } catch (CheckpointdException e) {
      LOG.log(Level.WARNING, "A lease was not given back, and will run out: {0}", e.getMessage());
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
