package io.github.checkpointd.testing;

import io.github.checkpointd.Client;
import io.github.checkpointd.GraphSaver;
import io.github.checkpointd.Options;
import java.lang.reflect.InvocationHandler;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * Builds a real runtime's graphs from one description, so that each runtime passes the same tests.
 */
public abstract class Graphs<C> {
  public static final Set<String> APPENDED = Set.of("log", "messages");
  public static final Set<String> REPLACED = Set.of("ticket", "step", "data");

  public interface Node<C> {
    Map<String, Object> run(Map<String, Object> state, C config) throws Exception;
  }

  /** {@code next} is null at the end. */
  public record Snapshot<C>(
      String id, String node, String next, Map<String, Object> values, C config) {
    public Snapshot {
      next = next.equals("__END__") ? null : next;
    }
  }

  public interface Graph<C> {
    Map<String, Object> start(Map<String, Object> input, C config);

    Map<String, Object> resume(C config);

    Snapshot<C> state(C config);

    List<Snapshot<C>> history(C config);

    C update(C config, Map<String, Object> values) throws Exception;

    /**
     * Streams a run to a reader on the executor, who is told the name of each node. Without an
     * input it resumes.
     */
    Streaming stream(
        Map<String, Object> input, C config, Executor executor, Consumer<String> reader);
  }

  /** The stream's end, and the runtime's own way to cancel it. */
  public record Streaming(CompletableFuture<?> end, Runnable cancel) {}

  /** Nodes that run side by side. */
  public record Parallel(List<String> names) {}

  /** A chain of nodes. Each notes that it ran, and appends its name to {@code log}. */
  public final class Chain {
    /** Each is a Node, a Parallel or a Chain. */
    public final Map<String, Object> nodes = new LinkedHashMap<>();

    public final List<String> pauseBefore = new ArrayList<>();
    public final List<String> pauseBeforeEdgeOf = new ArrayList<>();
    public boolean releases;
    public boolean isDescribed;
    public boolean stockSerializer;

    /** What it is compiled with. Null is no saver. */
    public Object checkpointer = Graphs.this.checkpointer;

    private Executor executor = Runnable::run;

    public Chain then(String... names) {
      List.of(names).forEach(name -> then(name, (state, config) -> Map.of()));
      return this;
    }

    public Chain then(String name, Node<C> action) {
      Node<C> noted =
          (state, config) -> {
            ran.add(name);
            Map<String, Object> update = new LinkedHashMap<>(action.run(state, config));
            update.put("log", List.of(name));
            return update;
          };
      nodes.put(name, noted);
      return this;
    }

    public Chain subgraph(String name, Chain inner) {
      nodes.put(name, inner);
      return this;
    }

    /** They need a node before them and one after them. */
    public Chain parallel(String... names) {
      nodes.put(String.join("+", names), new Parallel(List.of(names)));
      return this;
    }

    public Chain savedBy(Object saver) {
      checkpointer = saver;
      return this;
    }

    public Chain pauseBefore(String name) {
      pauseBefore.add(name);
      return this;
    }

    public Chain pauseBeforeEdgeOf(String name) {
      pauseBeforeEdgeOf.add(name);
      return this;
    }

    public Chain described() {
      isDescribed = true;
      return this;
    }

    public Chain releasing() {
      releases = true;
      return this;
    }

    public Chain withStockSerializer(boolean stock) {
      stockSerializer = stock;
      return this;
    }

    /** Nodes end, and so the runtime saves, on a thread of this pool. */
    public Chain on(Executor pool) {
      executor = CompletableFuture.delayedExecutor(10, TimeUnit.MILLISECONDS, pool);
      return this;
    }

    @SuppressWarnings("unchecked")
    public CompletableFuture<Map<String, Object>> run(
        String name, Map<String, Object> state, C config) {
      return CompletableFuture.supplyAsync(
          () -> unchecked(() -> ((Node<C>) nodes.get(name)).run(state, config)), executor);
    }

    public Graph<C> compile() {
      return unchecked(() -> Graphs.this.compile(this));
    }
  }

  public final List<String> ran = new CopyOnWriteArrayList<>();

  /** The runtime's BaseCheckpointSaver for the chains that are made from now on. */
  public Object checkpointer;

  public static <T> T unchecked(Callable<T> call) {
    try {
      return call.call();
    } catch (Exception e) {
      throw new CompletionException(e);
    }
  }

  public Chain chain() {
    return new Chain();
  }

  public Chain approval() {
    return chain()
        .then(
            "prepare", (state, config) -> Map.of("messages", lookup((String) state.get("ticket"))))
        .then("review", "write")
        .pauseBefore("review");
  }

  /** The nodes that ran since the last call. */
  public List<String> takeRan() {
    List<String> names = List.copyOf(ran);
    ran.clear();
    return names;
  }

  public abstract Graphs<C> connect(Client client, Consumer<Options.Saver> options);

  public Graphs<C> connect(Client client) {
    return connect(client, options -> {});
  }

  public abstract GraphSaver<C> saver();

  /** A new saver of the runtime's own, in memory. */
  public abstract Object stockSaver();

  /** Puts a decorator around the checkpointer, which makes each call on the executor. */
  public void wrap(Executor executor) {
    Object inner = checkpointer;
    Class<?> type = saver().getClass().getInterfaces()[0];
    InvocationHandler handler =
        (proxy, method, arguments) -> {
          var call = new FutureTask<>(() -> method.invoke(inner, arguments));
          executor.execute(call);
          try {
            return call.get();
          } catch (ExecutionException e) {
            throw e.getCause().getCause();
          }
        };
    checkpointer =
        java.lang.reflect.Proxy.newProxyInstance(
            type.getClassLoader(), new Class<?>[] {type}, handler);
  }

  /** Calls the checkpointer as an application would, with no graph. */
  public abstract void put(C config, Map<String, Object> state, String node, String next)
      throws Exception;

  public abstract boolean stockSerializerTakesMessages();

  protected abstract Graph<C> compile(Chain chain) throws Exception;

  /** The checkpoint id may be null. */
  public abstract C config(String threadId, String checkpointId, Map<String, Object> metadata);

  public C config(String threadId) {
    return config(threadId, null, Map.of());
  }

  /** A user's message, a call of the tool "lookup", and its result. */
  public abstract List<Object> lookup(String ticket);

  /** Fails unless the message is of the runtime's own class. */
  public abstract Map<String, Object> describe(Object message);
}
