package io.github.checkpointd.internal.transport;

import com.google.common.net.HostAndPort;
import io.github.checkpointd.InvalidArgumentException;
import io.grpc.ChannelCredentials;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.TlsChannelCredentials;
import java.io.IOException;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;

/** Where the server is, and the TLS files to reach it with. Each file may be null. */
public record Endpoint(String address, Path tlsCa, Path tlsCert, Path tlsKey) {
  private static final String TLS = "tls://";

  ManagedChannel open() {
    String target = address.startsWith(TLS) ? address.substring(TLS.length()) : address;
    if (!target.matches("(\\[[0-9a-fA-F:.]+]|[\\w.-]+):\\d{1,5}")
        || Integer.parseInt(target.substring(target.lastIndexOf(':') + 1)) > 65535) {
      throw new InvalidArgumentException(
          "The address must be HOST:PORT or tls://HOST:PORT, such as 127.0.0.1:7733.");
    }
    try {
      return Grpc.newChannelBuilder(
              "dns:///checkpointd",
              credentials(),
              Resolver.registry(HostAndPort.fromString(target)))
          .defaultLoadBalancingPolicy("round_robin")
          .disableServiceConfigLookUp()
          .maxInboundMessageSize(Integer.MAX_VALUE)
          .keepAliveTime(10, TimeUnit.SECONDS)
          .keepAliveTimeout(10, TimeUnit.SECONDS)
          .build();
    } catch (IOException | RuntimeException e) {
      // gRPC reports a file that it cannot parse with a private exception class.
      if (e instanceof RuntimeException other
          && (other instanceof InvalidArgumentException || (tlsCa == null && tlsCert == null))) {
        throw other;
      }
      throw new InvalidArgumentException(
          "The TLS files cannot be used. They must be PEM, and the key PKCS #8 (`openssl pkey` converts one): "
              + e.getMessage());
    }
  }

  private ChannelCredentials credentials() throws IOException {
    if ((tlsCert == null) != (tlsKey == null)) {
      throw new InvalidArgumentException("Give the TLS certificate and its key together.");
    }
    if (!address.startsWith(TLS) && tlsCa == null && tlsCert == null) {
      return InsecureChannelCredentials.create();
    }
    TlsChannelCredentials.Builder tls = TlsChannelCredentials.newBuilder();
    if (tlsCa != null) {
      tls.trustManager(tlsCa.toFile());
    }
    if (tlsCert != null) {
      tls.keyManager(tlsCert.toFile(), tlsKey.toFile());
    }
    return tls.build();
  }
}
