package io.github.checkpointd;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A call that blocks its Java thread until a run has ended, such as {@code invoke} or {@code
 * stream(...).blockLast()}. No runtime tells its saver that a run has paused, failed or been
 * cancelled, but the stack of that Java thread does.
 */
final class BlockingCall {
  enum State {
    RUNNING,
    RETURNED,
    /** The same line has begun another stream, which may follow this run or be merged with it. */
    UNKNOWN
  }

  // The JVM can cut a stack trace of this length short.
  private static final int LONGEST_TRACE = 1000;
  private static final Set<BlockingCall> WATCHED = ConcurrentHashMap.newKeySet();

  private final Thread thread = Thread.currentThread();
  // The application's frames, from the line that made the call down to the start of the thread.
  private final List<StackTraceElement> site;
  // This tells a second call from the same line from a graph that runs inside the first call.
  private final long depth;
  private final boolean isInvoke;
  private volatile State state = State.RUNNING;

  private BlockingCall(List<StackTraceElement> frames, int siteIndex) {
    site = List.copyOf(frames.subList(siteIndex, frames.size()));
    depth = frames.stream().dropWhile(frame -> !Caller.beginsRun(frame)).count();
    isInvoke = frames.stream().limit(siteIndex).anyMatch(Caller::invokes);
  }

  /** The call that waits for the run which this Java thread is beginning, if there is one. */
  static Optional<BlockingCall> current() {
    StackTraceElement[] trace = Thread.currentThread().getStackTrace();
    List<StackTraceElement> frames =
        named(trace).stream().dropWhile(frame -> !Caller.beginsRun(frame)).toList();
    int siteIndex = (int) frames.stream().takeWhile(Caller::isRuntime).count();
    if (trace.length >= LONGEST_TRACE
        || siteIndex == frames.size()
        || frames.stream().limit(siteIndex).noneMatch(Caller::blocks)) {
      return Optional.empty();
    }
    var call = new BlockingCall(frames, siteIndex);
    WATCHED.stream().filter(call::repeats).forEach(BlockingCall::repeated);
    return Optional.of(call);
  }

  /** The JVM shows its own frames and those of lambdas to some readers of a stack only. */
  private static List<StackTraceElement> named(StackTraceElement[] trace) {
    return Arrays.stream(trace).filter(frame -> !isInternal(frame.getClassName())).toList();
  }

  private static boolean isInternal(String type) {
    return type.startsWith("java.") || type.startsWith("jdk.") || type.contains("/");
  }

  private boolean repeats(BlockingCall earlier) {
    return thread == earlier.thread && depth == earlier.depth && site.equals(earlier.site);
  }

  private synchronized void repeated() {
    if (state == State.RUNNING) {
      state = isInvoke ? State.RETURNED : State.UNKNOWN;
    }
  }

  /** While it is watched, a later call from the same line is not taken for this one. */
  void watch() {
    WATCHED.add(this);
  }

  void unwatch() {
    WATCHED.remove(this);
  }

  synchronized State state() {
    if (state != State.RETURNED && !isOnStack()) {
      state = State.RETURNED;
    }
    return state;
  }

  private boolean isOnStack() {
    StackTraceElement[] trace = thread.getStackTrace();
    List<StackTraceElement> frames = named(trace);
    int siteIndex = frames.size() - site.size();
    return trace.length >= LONGEST_TRACE
        || (siteIndex > 0
            && frames.subList(siteIndex, frames.size()).equals(site)
            && Caller.isRuntime(frames.get(siteIndex - 1)));
  }
}
