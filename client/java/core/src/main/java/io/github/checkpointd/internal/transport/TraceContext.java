package io.github.checkpointd.internal.transport;

import io.grpc.Metadata;
import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;

/** Passes the caller's span on. Loaded only if the application has OpenTelemetry. */
final class TraceContext {
  private TraceContext() {}

  static void inject(Metadata headers) {
    W3CTraceContextPropagator.getInstance().inject(Context.current(), headers, Connection::put);
  }
}
