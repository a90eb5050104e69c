package io.github.checkpointd;

import io.github.checkpointd.internal.Warnings;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.internal.transport.Statuses;
import io.github.checkpointd.v1.AcquireClaimRequest;
import io.github.checkpointd.v1.ReleaseClaimRequest;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/**
 * A run's right to act on the state that it expected. It is renewed in the background.
 *
 * <p>The claim of a run in a {@link BlockingCall} lasts as long as that call. Nothing shows the end
 * of a stream, so its claim lasts until the run has left the state that it claimed. From then on
 * the expectation of a caller who was shown that state fails by itself.
 */
final class Claim {
  /** How long a stream may go without a save before it is taken to have failed or been left. */
  private static final Duration LONGEST_SILENCE = Duration.ofMinutes(2);

  private static final Duration RENEWAL = Duration.ofSeconds(2);
  // A holder notices the end of its run within the first of these, so a caller waits the second.
  private static final Duration LONGEST_POLL = Duration.ofMillis(250);
  private static final Duration RELEASE_WAIT = Duration.ofSeconds(1);
  private static final Duration FIRST_POLL = Duration.ofMillis(2);
  private static final System.Logger LOG = System.getLogger("io.github.checkpointd");

  private final Client client;
  private final Writer writer;
  private final AcquireClaimRequest request;
  private final String headId;
  private final boolean byRevision;
  private final BooleanSupplier isDropped;
  private final Thread keeper = new Thread(this::keep, "checkpointd-claim");
  private volatile long savedAt = System.nanoTime();
  private volatile boolean movedOn;
  private volatile boolean ended;

  /**
   * @param byRevision whether the caller expected a revision, which a subgraph's step moves too
   * @param isDropped tells whether the runtime has let go of the run
   */
  Claim(
      Client client, Writer writer, String headId, boolean byRevision, BooleanSupplier isDropped) {
    this.client = client;
    this.writer = writer;
    this.headId = headId;
    this.byRevision = byRevision;
    this.isDropped = isDropped;
    this.request =
        AcquireClaimRequest.newBuilder()
            .setThreadId(writer.peers.threadId)
            .setWriterId(writer.id)
            .setExpectedRevision(writer.revision())
            .build();
  }

  /** Repeats a call that a claim refuses for as long as its holder may need to give it up. */
  static <T> T awaitingRelease(long revision, Supplier<T> call) {
    long deadline = System.nanoTime() + RELEASE_WAIT.toNanos();
    while (true) {
      try {
        return call.get();
      } catch (ConflictException refusal) {
        if (refusal.revision() != revision
            || System.nanoTime() - deadline > 0
            || !Connection.sleep(50)) {
          throw refusal;
        }
      }
    }
  }

  /** Throws {@link ConflictException} if another caller got through first. */
  void acquire() {
    try {
      awaitingRelease(
          request.getExpectedRevision(),
          () -> client.connection.write(stub -> stub.acquireClaim(request)));
    } catch (ConflictException refusal) {
      throw new ConflictException(
          "Another caller is acting on this state of the thread %s, or has done so. No node has run. Show the latest state and ask again. A stream that failed or was left can keep its claim for two minutes, unless it ran under a lease."
              .formatted(Warnings.quote(request.getThreadId())),
          refusal.revision(),
          refusal.headId(),
          false);
    } catch (CheckpointdException e) {
      if (!Statuses.isUnimplemented(e)) {
        throw e;
      }
      client.warnings.once(
          "Claims need a newer server. On this one, two callers who pass expect for one state at the same time can both run a node.");
      return;
    }
    writer.peers.claim = this;
    client.claims.add(this);
    writer.call.ifPresent(BlockingCall::watch);
    keeper.setDaemon(true);
    keeper.start();
  }

  /** Takes note of a step that this saver has stored on the thread, for whichever run. */
  void stepped(Writer by, boolean inRootGraph, boolean isLast) {
    if (by != writer) {
      // The claim's run will be refused at its next save, unless it runs this one inside a node.
      if (!by.id.equals(writer.id)) {
        end();
      }
      return;
    }
    savedAt = System.nanoTime();
    movedOn |= inRootGraph || byRevision;
    if ((inRootGraph && isLast) || (movedOn && writer.call.isEmpty())) {
      end();
    }
    // A run that pauses does so just after a save.
    LockSupport.unpark(keeper);
  }

  void failed(Writer by) {
    if (by == writer) {
      end();
    }
  }

  void endIfOver() {
    boolean over =
        switch (callState()) {
          case RUNNING -> false;
          case RETURNED -> true;
          case UNKNOWN -> movedOn || isDropped.getAsBoolean();
        };
    if (over) {
      end();
    }
  }

  private BlockingCall.State callState() {
    return writer.call.map(BlockingCall::state).orElse(BlockingCall.State.UNKNOWN);
  }

  private void keep() {
    long renewedAt = System.nanoTime();
    while (!ended) {
      long silence = System.nanoTime() - savedAt;
      LockSupport.parkNanos(
          Math.max(FIRST_POLL.toNanos(), Math.min(silence, LONGEST_POLL.toNanos())));
      endIfOver();
      if (!ended && System.nanoTime() - renewedAt >= RENEWAL.toNanos()) {
        renewedAt = System.nanoTime();
        renew();
      }
    }
  }

  private void renew() {
    try {
      AcquireClaimRequest renewal = request.toBuilder().setRenew(true).build();
      client.connection.write(RENEWAL, stub -> stub.acquireClaim(renewal));
      if (callState() == BlockingCall.State.UNKNOWN && (isSilent() || hasNewHead())) {
        end();
      }
    } catch (ConflictException lost) {
      LOG.log(
          ended ? Level.DEBUG : Level.WARNING, "A run has lost its claim: {0}", lost.getMessage());
      end();
    } catch (CheckpointdException e) {
      // The server decides whether it is too late, at the next attempt.
      LOG.log(ended ? Level.DEBUG : Level.WARNING, "A claim was not renewed: {0}", e.getMessage());
    }
  }

  private boolean isSilent() {
    boolean silent = System.nanoTime() - savedAt > LONGEST_SILENCE.toNanos();
    if (silent) {
      LOG.log(
          Level.WARNING,
          "A stream that began with expect has saved nothing for two minutes, so its claim ends. Put a lease around a stream whose node can take longer.");
    }
    return silent;
  }

  private boolean hasNewHead() {
    return client.getThread(request.getThreadId()).filter(t -> t.headId().equals(headId)).isEmpty();
  }

  /** When this returns, the next caller can claim. If the server was not reached, it runs out. */
  synchronized void end() {
    if (ended) {
      return;
    }
    ended = true;
    writer.call.ifPresent(BlockingCall::unwatch);
    var release =
        ReleaseClaimRequest.newBuilder().setThreadId(request.getThreadId()).setWriterId(writer.id);
    try {
      client.connection.write(RENEWAL, stub -> stub.releaseClaim(release.build()));
    } catch (CheckpointdException e) {
      LOG.log(Level.WARNING, "A claim was not given back, and will run out: {0}", e.getMessage());
    }
    client.claims.remove(this);
  }
}
