package io.github.checkpointd.testing;

import io.github.checkpointd.v1.CheckpointServiceGrpc;
import io.github.checkpointd.v1.CheckpointServiceGrpc.CheckpointServiceBlockingStub;
import io.github.checkpointd.v1.GetRequest;
import io.github.checkpointd.v1.GetResponse;
import io.github.checkpointd.v1.PutRequest;
import io.github.checkpointd.v1.PutResponse;
import io.github.checkpointd.v1.WithdrawRequest;
import io.github.checkpointd.v1.WithdrawResponse;
import io.grpc.ManagedChannel;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.function.Supplier;

/**
 * Passes a run's calls on to a test's own server. It can hold a Put up until the next one comes.
 */
final class Gateway extends CheckpointServiceGrpc.CheckpointServiceImplBase
    implements AutoCloseable {
  volatile boolean isHolding;

  private final ManagedChannel channel;
  private final CheckpointServiceBlockingStub upstream;
  private final io.grpc.Server server;
  private volatile PutRequest held;

  Gateway(String target) throws IOException {
    channel = NettyChannelBuilder.forTarget(target).usePlaintext().build();
    upstream = CheckpointServiceGrpc.newBlockingStub(channel);
    var loopback = new InetSocketAddress("127.0.0.1", 0);
    server = NettyServerBuilder.forAddress(loopback).addService(this).build().start();
  }

  String address() {
    return "127.0.0.1:" + server.getPort();
  }

  @Override
  public void put(PutRequest request, StreamObserver<PutResponse> answer) {
    if (isHolding) {
      held = request;
      return;
    }
    try {
      if (held != null) {
        upstream.put(held);
      }
    } catch (StatusRuntimeException refused) {
      // Its sender no longer waits for the answer.
    }
    forward(() -> upstream.put(request), answer);
  }

  @Override
  public void get(GetRequest request, StreamObserver<GetResponse> answer) {
    forward(() -> upstream.get(request), answer);
  }

  @Override
  public void withdraw(WithdrawRequest request, StreamObserver<WithdrawResponse> answer) {
    forward(() -> upstream.withdraw(request), answer);
  }

  private static <T> void forward(Supplier<T> call, StreamObserver<T> answer) {
    try {
      answer.onNext(call.get());
      answer.onCompleted();
    } catch (StatusRuntimeException e) {
      answer.onError(e);
    }
  }

  @Override
  public void close() {
    server.shutdownNow();
    channel.shutdownNow();
  }
}
