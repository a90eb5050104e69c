package io.github.checkpointd.alibaba;

import io.github.checkpointd.Client;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.internal.transport.Connection;

/** Reaches a client's connection without RemoteSaver, which loads only beside its runtime. */
final class Connections extends GraphSaver<Void> {
  private Connections() {
    super(null, null, false, null);
  }

  static Connection of(Client client) {
    return connectionOf(client);
  }
}
