package io.github.checkpointd;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/** Deletes the threads that match a query, beside their writers. */
record Erasure(Client client) {
  long deleteThreads(Consumer<Options.Threads> options) {
    var query = Client.chosen(new Options.Threads(), options).request.clearPageToken().build();
    if (query.equals(query.getDefaultInstanceForType())) {
      throw new InvalidArgumentException(
          "deleteThreads needs labels, a status, a next node or an idle time.");
    }
    // A thread that is chosen by its labels alone still matches after a write.
    boolean byState =
        query.hasIdleFor() || query.getStatusValue() != 0 || !query.getNext().isEmpty();
    Set<String> deleted = new HashSet<>();
    Set<String> seen = new HashSet<>();
    Set<String> held = new HashSet<>();
    DataLossException damage;
    int known;
    // A thread that is written during one pass moves ahead of its pages, and the next pass finds
    // it.
    do {
      known = seen.size();
      damage = null;
      List<ThreadInfo> threads = new ArrayList<>();
      try {
        client.listThreads(options).forEach(threads::add);
      } catch (DataLossException e) {
        damage = e;
      }
      for (ThreadInfo thread : threads) {
        seen.add(thread.id());
        boolean exempt = query.hasIdleFor() && thread.ttl().filter(Duration::isZero).isPresent();
        try {
          if (!exempt && !held.contains(thread.id()) && deleteListed(thread, byState)) {
            deleted.add(thread.id());
          }
        } catch (HeldException e) {
          held.add(thread.id());
        }
      }
    } while (seen.size() > known);
    if (damage != null) {
      throw new DataLossException(
          "%d threads were deleted. %s".formatted(deleted.size(), damage.getMessage()));
    }
    if (!held.isEmpty()) {
      throw new HeldException(
          "%d of the threads stay, since they are on hold. %d others were erased."
              .formatted(held.size(), deleted.size()));
    }
    return deleted.size();
  }

  private boolean deleteListed(ThreadInfo thread, boolean onlyIfUnchanged) {
    try {
      return onlyIfUnchanged
          ? client.delete(thread.id(), when -> when.expectedRevision(thread.revision()))
          : client.delete(thread.id());
    } catch (ConflictException inUseAgain) {
      return false;
    }
  }
}
