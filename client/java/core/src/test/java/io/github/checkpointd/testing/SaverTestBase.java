package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.google.common.base.Throwables;
import io.github.checkpointd.Client;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;

/** A saver of one runtime on the shared server, and a thread of the test's own. */
@Timeout(180)
abstract class SaverTestBase<C> {
  static final Map<String, Object> TICKET = Map.of("ticket", "ticket-42");

  final Client client = Client.connect(Server.shared().address());
  final String threadId = Server.newThreadId();
  final ExecutorService pool = Executors.newCachedThreadPool();
  final Graphs<C> graphs;
  final C config;

  SaverTestBase(Graphs<C> graphs) {
    this.graphs = graphs.connect(client);
    this.config = graphs.config(threadId);
  }

  @AfterEach
  void close() {
    pool.shutdownNow();
    client.close();
  }

  /** The runtimes wrap what a saver throws. */
  static <T extends Throwable> T failure(Class<T> type, ThrowingCallable call) {
    Throwable thrown = catchThrowable(call);
    assertThat(thrown).as("an exception").isNotNull();
    return Throwables.getCausalChain(thrown).stream()
        .filter(type::isInstance)
        .map(type::cast)
        .findFirst()
        .orElseThrow(() -> new AssertionError("No " + type.getSimpleName(), thrown));
  }

  @SuppressWarnings("unchecked")
  static List<Object> log(Map<String, Object> state) {
    return (List<Object>) state.get("log");
  }
}
