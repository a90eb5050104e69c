package io.github.checkpointd.internal.session;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import io.github.checkpointd.internal.session.ThreadCache.Slot;
import java.util.Map;

/**
 * Which values the server holds, for the threads that were used last. Its size is bounded in bytes.
 */
final class ValueCache {
  private final Cache<String, ThreadCache> threads;

  ValueCache(long maxBytes) {
    threads =
        CacheBuilder.newBuilder()
            .concurrencyLevel(1)
            .maximumWeight(maxBytes)
            .weigher(ValueCache::weight)
            .build();
  }

  private static int weight(String threadId, ThreadCache thread) {
    return (int) Math.min(200 + threadId.length() + thread.weight(), Integer.MAX_VALUE);
  }

  ThreadCache of(String threadId) {
    return threads.asMap().getOrDefault(threadId, ThreadCache.EMPTY);
  }

  void remember(String threadId, Map<Slot, Blob> fresh) {
    if (!fresh.isEmpty()) {
      // If two calls race here, the blobs of one are forgotten and will be sent again.
      threads.put(threadId, of(threadId).with(fresh));
    }
  }

  void forget(String threadId) {
    threads.invalidate(threadId);
  }
}
