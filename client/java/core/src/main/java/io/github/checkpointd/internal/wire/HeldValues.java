package io.github.checkpointd.internal.wire;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * For each thread, the latest value of each of its slots (a namespace and a key). A thread's map is
 * replaced and never changed, so a call keeps the values that it named for as long as it needs
 * them.
 */
final class HeldValues {
  // As many as one read may name.
  private static final int SLOTS = 256;

  record Slot(String namespace, String key) {}

  private final Cache<String, Map<Slot, HeldValue>> threads;

  HeldValues(long maxBytes) {
    threads =
        CacheBuilder.newBuilder()
            .concurrencyLevel(1)
            .maximumWeight(maxBytes)
            .weigher(HeldValues::weight)
            .build();
  }

  private static int weight(String threadId, Map<Slot, HeldValue> values) {
    long bytes =
        200 + threadId.length() + values.values().stream().mapToLong(HeldValue::weight).sum();
    return (int) Math.min(bytes, Integer.MAX_VALUE);
  }

  Map<Slot, HeldValue> of(String threadId) {
    return threads.asMap().getOrDefault(threadId, Map.of());
  }

  void remember(String threadId, Map<Slot, HeldValue> fresh) {
    if (fresh.isEmpty()) {
      return;
    }
    Map<Slot, HeldValue> merged = new LinkedHashMap<>();
    for (Map<Slot, HeldValue> source : List.of(fresh, of(threadId))) {
      source.forEach(
          (slot, value) -> {
            if (merged.size() < SLOTS) {
              merged.putIfAbsent(slot, value);
            }
          });
    }
    // Of two that race one is forgotten, which only costs bytes.
    threads.put(threadId, merged);
  }

  void forget(String threadId) {
    threads.invalidate(threadId);
  }
}
