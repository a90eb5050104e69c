package io.github.checkpointd.internal.transport;

import com.google.common.net.HostAndPort;
import io.grpc.EquivalentAddressGroup;
import io.grpc.NameResolver;
import io.grpc.NameResolverProvider;
import io.grpc.NameResolverRegistry;
import io.grpc.Status;
import io.grpc.StatusOr;
import io.grpc.SynchronizationContext.ScheduledHandle;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.URI;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Tells the channel where to connect. gRPC's own resolver asks only after a connection has failed,
 * and at most every 30 seconds, so a server that has moved would cost a call its whole timeout.
 *
 * <p>All but {@link #lookUp} runs in the channel's synchronization context.
 */
final class Resolver extends NameResolver {
  // An address that was given up often stays silent, so no failure says that it is time to ask.
  private static final long PERIOD_MS = 5000;
  private static final long SHORTEST_PAUSE_MS = 1000;

  private final Host host;
  private final int port;
  private final Args args;
  private Listener2 listener;
  private ScheduledHandle next;
  private boolean wanted;
  private boolean closed;

  private Resolver(Host host, int port, Args args) {
    this.host = host;
    this.port = port;
    this.args = args;
  }

  /** A registry that resolves any target of the scheme "dns" to this server. */
  static NameResolverRegistry registry(HostAndPort server) {
    var host = new Host(server.getHost());
    var registry = new NameResolverRegistry();
    registry.register(
        new NameResolverProvider() {
          @Override
          public NameResolver newNameResolver(URI target, Args args) {
            return new Resolver(host, server.getPort(), args);
          }

          @Override
          public String getDefaultScheme() {
            return "dns";
          }

          @Override
          protected boolean isAvailable() {
            return true;
          }

          @Override
          protected int priority() {
            return 5;
          }
        });
    return registry;
  }

  @Override
  public String getServiceAuthority() {
    return HostAndPort.fromParts(host.name(), port).toString();
  }

  @Override
  public void start(Listener2 listener) {
    this.listener = listener;
    resolve();
  }

  /** Each failed attempt of each call asks for this, so it only brings the next lookup forward. */
  @Override
  public void refresh() {
    if (!wanted && next != null && next.isPending()) {
      next.cancel();
      resolveAfter(SHORTEST_PAUSE_MS);
    }
    wanted = true;
  }

  @Override
  public void shutdown() {
    closed = true;
    if (next != null) {
      next.cancel();
    }
  }

  private void resolveAfter(long millis) {
    next =
        args.getSynchronizationContext()
            .schedule(
                this::resolve, millis, TimeUnit.MILLISECONDS, args.getScheduledExecutorService());
  }

  private void resolve() {
    wanted = false;
    args.getOffloadExecutor()
        .execute(
            () -> {
              var result = ResolutionResult.newBuilder().setAddressesOrError(lookUp()).build();
              args.getSynchronizationContext().execute(() -> publish(result));
            });
  }

  private void publish(ResolutionResult result) {
    if (!closed) {
      resolveAfter(wanted ? SHORTEST_PAUSE_MS : PERIOD_MS);
      listener.onResult2(result);
    }
  }

  private StatusOr<List<EquivalentAddressGroup>> lookUp() {
    try {
      // A proxy would take a loopback address for its own.
      SocketAddress proxied =
          host.isThisMachine()
              ? null
              : args.getProxyDetector()
                  .proxyFor(InetSocketAddress.createUnresolved(host.name(), port));
      return StatusOr.fromValue(
          proxied != null
              ? List.of(new EquivalentAddressGroup(proxied))
              : host.addresses().stream()
                  .map(address -> new EquivalentAddressGroup(new InetSocketAddress(address, port)))
                  .toList());
    } catch (IOException | RuntimeException e) {
      return StatusOr.fromStatus(
          Status.UNAVAILABLE.withDescription("Unable to resolve host " + host.name()).withCause(e));
    }
  }
}
