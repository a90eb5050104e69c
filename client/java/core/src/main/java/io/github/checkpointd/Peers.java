package io.github.checkpointd;

import java.util.Optional;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

/**
 * What the writers of one saver on one thread share. A saver is not told that a run was cancelled,
 * and such a run can still save. So a run loads only when the saves in flight have ended, and then
 * supersedes the runs that loaded before it.
 */
final class Peers {
  final String threadId;

  /** The latest claim, which may have ended. It is null before the first. */
  volatile Claim claim;

  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  // Loads are numbered in the order in which they happen.
  private long loads;
  private volatile long lastInput;
  private volatile long lastResume;

  Peers(String threadId) {
    this.threadId = threadId;
  }

  Optional<Claim> claim() {
    return Optional.ofNullable(claim);
  }

  <T> T loading(Supplier<T> load) {
    return holding(lock.writeLock(), load);
  }

  <T> T saving(Supplier<T> save) {
    return holding(lock.readLock(), save);
  }

  private static <T> T holding(Lock lock, Supplier<T> work) {
    lock.lock();
    try {
      return work.get();
    } finally {
      lock.unlock();
    }
  }

  /** Call it only while loading. */
  long nextLoad() {
    return ++loads;
  }

  synchronized void supersedeOthers(Writer newer, boolean isResume) {
    if (isResume) {
      lastResume = Math.max(lastResume, newer.load);
    } else {
      lastInput = Math.max(lastInput, newer.load);
    }
  }

  /**
   * A resume spares a run that somebody still waits for. The two really overlap, and the one that
   * saves first keeps the thread.
   */
  boolean isSuperseded(Writer writer) {
    return writer.load < lastInput || (writer.load < lastResume && !writer.isAwaited());
  }
}
