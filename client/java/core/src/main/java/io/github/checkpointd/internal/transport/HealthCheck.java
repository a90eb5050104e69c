package io.github.checkpointd.internal.transport;

import com.google.protobuf.Empty;
import com.google.protobuf.Int32Value;
import io.grpc.MethodDescriptor;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.AbstractStub;
import io.grpc.stub.ClientCalls;

/** gRPC's standard health check. On the wire its messages equal two that protobuf has built in. */
final class HealthCheck {
  private static final int SERVING = 1;
  private static final MethodDescriptor<Empty, Int32Value> CHECK =
      MethodDescriptor.newBuilder(
              ProtoUtils.marshaller(Empty.getDefaultInstance()),
              ProtoUtils.marshaller(Int32Value.getDefaultInstance()))
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("grpc.health.v1.Health/Check")
          .build();

  private HealthCheck() {}

  static boolean isServing(AbstractStub<?> stub) {
    Int32Value status =
        ClientCalls.blockingUnaryCall(
            stub.getChannel(), CHECK, stub.getCallOptions(), Empty.getDefaultInstance());
    return status.getValue() == SERVING;
  }
}
