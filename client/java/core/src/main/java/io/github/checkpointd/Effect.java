package io.github.checkpointd;

/**
 * A call to an outside service.
 *
 * @param <T> its result, which is stored
 * @param <E> what it may throw
 */
@FunctionalInterface
public interface Effect<T, E extends Exception> {
  /** The key is the same for every attempt. Pass it to the service. */
  T call(String idempotencyKey) throws E;
}
