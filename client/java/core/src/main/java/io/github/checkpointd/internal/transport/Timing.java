package io.github.checkpointd.internal.transport;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.MethodDescriptor;
import java.time.Duration;
import java.util.List;

/** Times one call with its retries, and learns from its attempts which RPC it is. */
final class Timing implements ClientInterceptor {
  private final long start = System.nanoTime();
  private String method;

  @Override
  public <Q, A> ClientCall<Q, A> interceptCall(
      MethodDescriptor<Q, A> called, CallOptions options, Channel next) {
    method = called.getBareMethodName();
    return next.newCall(called, options);
  }

  void report(List<CallListener> listeners, RuntimeException error) {
    if (method != null) {
      Duration time = Duration.ofNanos(System.nanoTime() - start);
      listeners.forEach(listener -> listener.ended(method, time, error));
    }
  }
}
