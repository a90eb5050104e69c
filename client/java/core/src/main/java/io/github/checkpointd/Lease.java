package io.github.checkpointd;

import io.github.checkpointd.internal.Times;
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
  private final Runnable onLost;
  private final Thread renewer = new Thread(this::renew, "checkpointd-lease");
  private volatile boolean held = true;
  // The server counts the ttl from some moment after this one.
  private volatile long renewedAt;

  private Lease(Client client, String threadId, Options.Hold options) {
    this.client = client;
    this.ttl = options.ttl;
    this.onLost = options.onLost;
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
        lease.renewedAt = System.nanoTime();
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

  /** An attempt gets a quarter of the ttl, so that others can follow one that hangs. */
  private void renew() {
    Duration period = ttl.dividedBy(4);
    long triedAt = renewedAt;
    boolean lost = false;
    while (!lost) {
      long pause = period.minusNanos(System.nanoTime() - triedAt).toMillis();
      if (!Connection.sleep(Math.max(pause, 0)) || !held || client.isClosed()) {
        return;
      }
      triedAt = System.nanoTime();
      try {
        AcquireLeaseRequest attempt = attempt(true);
        client.connection.write(period, stub -> stub.acquireLease(attempt));
        renewedAt = triedAt;
      } catch (LeaseLostException | LeaseHeldException refusal) {
        lost = true;
      } catch (CheckpointdException e) {
        LOG.log(held ? Level.WARNING : Level.DEBUG, "A lease was not renewed: {0}", e.getMessage());
        lost = ttl.minusNanos(System.nanoTime() - renewedAt).isNegative();
      }
    }
    if (held) {
      LOG.log(Level.WARNING, "A lease was lost, so its holder will be refused at its next write.");
      onLost.run();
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

    try {
      var release =
          ReleaseLeaseRequest.newBuilder().setThreadId(request.getThreadId()).setLeaseId(id());
      client.connection.write(RELEASE_TIME, stub -> stub.releaseLease(release.build()));
    } catch (CheckpointdException e) {
      LOG.log(Level.WARNING, "A lease was not given back, and will run out: {0}", e.getMessage());
    }
  }
}
