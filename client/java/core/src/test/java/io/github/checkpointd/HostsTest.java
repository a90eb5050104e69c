package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import com.google.common.base.Joiner;
import com.google.common.collect.Lists;
import com.google.common.collect.Sets;
import io.github.checkpointd.testing.BodyLimit;
import io.github.checkpointd.testing.Child;
import io.github.checkpointd.testing.Proxy;
import io.github.checkpointd.testing.Putter;
import io.github.checkpointd.testing.Server;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Scanner;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** What networks, proxies and hosts do to a client. */
@Timeout(120)
class HostsTest {
  private static final String NAME = "db.test";

  private final String id = Server.newThreadId();
  private final String server = Server.shared().address();

  private static int portOf(String address) {
    return Integer.parseInt(address.substring(address.lastIndexOf(':') + 1));
  }

  private static void put(Child putter, String threadId) throws IOException {
    putter.tell(threadId);
    putter.await("(stored " + threadId + ")");
  }

  /** The JVM's own hosts file minds case, as DNS does not, so it gets every spelling. */
  private static void moveName(Path hosts, String address) throws IOException {
    List<Set<Character>> letters =
        Lists.charactersOf(NAME).stream()
            .map(letter -> Set.copyOf(List.of(letter, Character.toUpperCase(letter))))
            .toList();
    var spellings = Sets.cartesianProduct(letters).stream().map(Joiner.on("")::join);
    Files.write(hosts, spellings.map(name -> address + " " + name).toList());
  }

  /** The client's timeout is well below the 30 seconds for which gRPC and the JVM keep a name. */
  @Test
  @Tag("full")
  void callsFollowTheServersNameToANewAddress(@TempDir Path folder) throws Exception {
    Path hosts = folder.resolve("hosts");
    moveName(hosts, "127.0.0.1");
    List<String> options = List.of("-Djdk.net.hosts.file=" + hosts);
    var first = new Proxy(server);
    int port = portOf(first.address());
    try (first;
        var second = new Proxy(server, "127.0.0.2", port);
        var third = new Proxy(server, "127.0.0.3", port);
        Child putter = Child.jvm(options, Putter.class, NAME + ":" + port, "PT15S")) {
      put(putter, id + "-1");

      moveName(hosts, "127.0.0.2");
      first.stop();
      put(putter, id + "-2");
      assertThat(second.sent.get()).isPositive();

      // This time no connection fails, so nothing tells the client to look.
      moveName(hosts, "127.0.0.3");
      for (int call = 0; call < 60 && third.sent.get() == 0; call++) {
        put(putter, id + "-3-" + call);
        Thread.sleep(250);
      }
      assertThat(third.sent.get()).isPositive();
    }
  }

  @Test
  void onlyCallsToOtherMachinesGoToTheJvmsProxy() throws Exception {
    var before = (Properties) System.getProperties().clone();
    try (var proxy = new ServerSocket(0, 8, InetAddress.getByName("127.0.0.1"))) {
      System.setProperty("https.proxyHost", "127.0.0.1");
      System.setProperty("https.proxyPort", String.valueOf(proxy.getLocalPort()));
      // The JVM spares loopback unless this is empty.
      System.setProperty("http.nonProxyHosts", "");
      for (String host : List.of("127.0.0.1", "localhost", "LOCALHOST", "[::ffff:127.0.0.1]")) {
        try (Client client = Client.connect(host + ":" + portOf(server))) {
          assertThat(client.get(id)).isEmpty();
        }
      }

      try (Client client = Client.connect("checkpointd.test:7733")) {
        CompletableFuture.runAsync(() -> client.get(id));
        try (Socket first = proxy.accept()) {
          assertThat(new Scanner(first.getInputStream()).nextLine())
              .startsWith("CONNECT checkpointd.test:7733 ");
        }
      }
    } finally {
      System.setProperties(before);
    }
  }

  @Test
  @Tag("full")
  void aWriteThatIsFrozenForLongerThanItsTimeoutIsStoredOnce() throws Exception {
    try (var proxy = new Proxy(server);
        Client direct = Client.connect(server);
        Child putter = Child.jvm(Putter.class, proxy.address(), "PT4S")) {
      put(putter, "before-" + id);
      proxy.deaf = true;
      putter.tell(id);
      while (direct.get(id).isEmpty()) {
        Thread.sleep(10);
      }
      putter.signal("STOP");
      Thread.sleep(4500);
      proxy.deaf = false;
      putter.signal("CONT");

      putter.await("(stored " + id + ")");
      assertThat(direct.list(id)).hasSize(1);
    }
  }

  @Test
  void aProxysLimitOnBodiesIsOneClearRefusal() throws Exception {
    try (var proxy = new BodyLimit();
        Client client = Client.connect(proxy.address())) {
      assertThatExceptionOfType(LimitExceededException.class)
          .isThrownBy(() -> client.put(id, Map.of("file", new byte[200_000])))
          .withMessageContainingAll("proxy", "413", "client_max_body_size");
      assertThat(proxy.requests).hasValue(1);
    }
  }
}
