package io.github.checkpointd.internal.encoding;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Function;

/** Stores a type whose fields say nothing, such as a lambda or a future, as what it holds. */
record Substitute<T>(Class<T> type, Function<T, Object> contents, Function<Object, T> builder) {
  /** Spring AI Alibaba puts futures into the state when parallel nodes stream. */
  static final Substitute<?> FUTURE =
      new Substitute<>(CompletableFuture.class, Substitute::outcome, Substitute::future);

  Object contentsOf(Object value) {
    return contents.apply(type.cast(value));
  }

  private static Object outcome(CompletableFuture<?> future) {
    Map<String, Object> outcome = new LinkedHashMap<>();
    try {
      if (future.isDone()) {
        outcome.put("result", future.join());
      } else {
        outcome.put("error", "This future was still pending when it was stored.");
      }
    } catch (CompletionException | CancellationException e) {
      outcome.put("error", e.getCause() == null ? e.toString() : e.getCause().toString());
    }
    return outcome;
  }

  private static CompletableFuture<?> future(Object stored) {
    Map<?, ?> outcome = (Map<?, ?>) stored;
    return outcome.get("error") instanceof String error
        ? CompletableFuture.failedFuture(new IllegalStateException(error))
        : CompletableFuture.completedFuture(outcome.get("result"));
  }
}
