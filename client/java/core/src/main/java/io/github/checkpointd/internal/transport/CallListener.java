package io.github.checkpointd.internal.transport;

import java.time.Duration;

/** Hears of each call when it has ended, on the Java thread that made it. */
public interface CallListener {
  /**
   * @param method the name of the RPC, such as Put
   * @param time that of all its attempts
   * @param error null if the call was answered without one
   */
  void ended(String method, Duration time, RuntimeException error);
}
