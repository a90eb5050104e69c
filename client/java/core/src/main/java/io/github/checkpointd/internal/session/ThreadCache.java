package io.github.checkpointd.internal.session;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The values of one thread that the server is known to hold: the latest blob of each slot. It never
 * changes, so a call keeps the blobs that it named for as long as it needs them.
 */
record ThreadCache(Map<Slot, Blob> blobs) {
  static final ThreadCache EMPTY = new ThreadCache(Map.of());

  // One read may name at most this many values.
  private static final int MAX_SLOTS = 256;

  /** A key of the state in one namespace. */
  record Slot(String namespace, String key) {}

  /** Returns a cache with the fresh blobs first, and as many of the older ones as fit. */
  ThreadCache with(Map<Slot, Blob> fresh) {
    Map<Slot, Blob> merged = new LinkedHashMap<>();
    for (Map<Slot, Blob> source : List.of(fresh, blobs)) {
      source.forEach(
          (slot, blob) -> {
            if (merged.size() < MAX_SLOTS) {
              merged.putIfAbsent(slot, blob);
            }
          });
    }
    return new ThreadCache(merged);
  }

  long weight() {
    return blobs.values().stream().mapToLong(Blob::weight).sum();
  }
}
