package io.github.checkpointd;

import com.google.common.cache.CacheBuilder;
import com.google.common.collect.MapMaker;
import io.github.checkpointd.internal.graphs.GraphCheckpoint;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Tells which run a save belongs to, which the runtimes do not say.
 *
 * <p>A resume or an update is handed a node name in a String of its own, and the first save brings
 * that very object back. A start is known by the String objects of its thread id and its keys, or
 * by the Java thread that loaded. After its first save a run is found through its config. Nothing
 * says when a run is over, so all but the starts are held weakly, by those objects.
 */
final class Runs {
  private static final Comparator<Run> RECENT = Comparator.comparingLong(run -> run.activeAt);
  private static final Comparator<Run> HERE_THEN_RECENT =
      Comparator.comparing(Run::wasLastHere).thenComparing(RECENT);
  private static final int MOST_PER_KEY = 64;
  private static final long RIVALRY_NANOS = Duration.ofMinutes(1).toNanos();

  // Weak keys are compared by identity.
  private final Map<String, Run> byToken = new MapMaker().weakKeys().makeMap();
  private final Map<Object, List<Run>> byConfig = new MapMaker().weakKeys().makeMap();
  private final Set<Run> all = Collections.newSetFromMap(new MapMaker().weakKeys().makeMap());
  private final Map<String, List<Run>> starts =
      CacheBuilder.newBuilder()
          .maximumSize(10_000)
          .expireAfterWrite(Duration.ofHours(1))
          .<String, List<Run>>build()
          .asMap();

  /** A copy of the text, which stands for the run for as long as anybody holds it. */
  String token(String text, Run run) {
    String token = new String(text);
    standsFor(token, run);
    return token;
  }

  /** The String must be one that no other run was handed. */
  void standsFor(String token, Run run) {
    byToken.put(token, run);
    all.add(run);
  }

  /** The run that a token stands for. It serves once. */
  Optional<Run> take(String name, String token) {
    return Optional.ofNullable(byToken.get(token))
        .filter(run -> run.name.equals(name) && byToken.remove(token, run));
  }

  /** The writer of the run whose node is calling, if nobody else has written since it did. */
  Optional<Writer> enclosing(String name, long revision, String token) {
    if (!Caller.isInNode()) {
      return Optional.empty();
    }
    Run named = token == null ? null : byToken.get(token);
    return awaiting(name, node -> !node.isEmpty() && !node.equals(GraphSaver.END)).stream()
        .filter(run -> run == named || run.wasLastHere())
        .max(RECENT)
        .map(run -> run.writer)
        .filter(writer -> writer.call.isEmpty() || writer.isAwaited())
        .filter(writer -> writer.revision() == revision && !writer.peers.isSuperseded(writer));
  }

  synchronized void starting(Run run) {
    add(starts.computeIfAbsent(run.name, name -> new ArrayList<>()), run);
  }

  /** For a runtime that keeps one config for the whole run, and takes no other from its saver. */
  synchronized void attach(Object config, Run run) {
    List<Run> runs = byConfig.computeIfAbsent(config, c -> new ArrayList<>());
    // A config that is kept in a field would otherwise keep each of its runs alive.
    runs.removeIf(old -> old == run || (old.wasLastHere() && old.node.equals(GraphSaver.END)));
    add(runs, run);
  }

  private static void add(List<Run> runs, Run run) {
    if (runs.size() == MOST_PER_KEY) {
      runs.remove(0);
    }
    runs.add(run);
  }

  /** The run that saves a checkpoint. The token, from its config, may be null. */
  synchronized Optional<Run> saving(
      String name, GraphCheckpoint checkpoint, Object config, String token) {
    String node = checkpoint.node();
    Set<String> keys = checkpoint.state().keySet();
    Optional<Run> handed = take(name, node);
    if (handed.isPresent()) {
      return handed;
    }
    if (node.equals(GraphSaver.START)) {
      return started(name, keys);
    }
    Optional<Run> carried = carried(name, node, keys, config, token);
    if (carried.isPresent() && carried.get().node.equals(node)) {
      return carried;
    }
    // A run that was paused before an edge learns its first node from that edge.
    return resumed(awaiting(name, GraphSaver.BEFORE_EDGE::equals), carried).or(() -> carried);
  }

  private Optional<Run> started(String name, Set<String> keys) {
    List<Run> waiting = starts.getOrDefault(name, new ArrayList<>());
    Comparator<Run> alike = Comparator.comparing(run -> run.likeness(name, keys));
    Optional<Run> found = waiting.stream().max(alike.thenComparing(HERE_THEN_RECENT));
    found.ifPresent(
        run -> {
          waiting.remove(run);
          if (!run.wasLastHere()) {
            // The stream is read on another thread than made it, so this may be any recent start
            // that is as alike. If all count as the stalest, a wrong guess refuses a run and loses
            // nothing.
            List<Run> rivals =
                waiting.stream()
                    .filter(r -> run.activeAt - r.activeAt < RIVALRY_NANOS)
                    .filter(r -> alike.compare(r, run) == 0)
                    .toList();
            rivals.forEach(rival -> run.writer.ageTo(rival.writer));
            rivals.forEach(rival -> rival.writer.ageTo(run.writer));
          }
        });
    if (waiting.isEmpty()) {
      starts.remove(name);
    }
    return found;
  }

  /** The run that stands at a node without saving: it enters a subgraph, or releases its thread. */
  synchronized Optional<Run> at(String name, String node, Object config, String token) {
    Predicate<String> fits =
        next ->
            next.equals(node)
                || next.equals(GraphSaver.BEFORE_EDGE)
                || (next.startsWith(GraphSaver.PARALLEL) && !node.equals(GraphSaver.END));
    List<Run> candidates = awaiting(name, fits);
    Optional<Run> carried =
        carried(name, node, Set.of(), config, token).filter(run -> fits.test(run.node));
    return resumed(candidates, carried)
        .or(() -> carried)
        .or(() -> candidates.stream().max(HERE_THEN_RECENT));
  }

  private Optional<Run> carried(
      String name, String node, Set<String> keys, Object config, String token) {
    List<Run> attached = byConfig.getOrDefault(config, List.of());
    // Several have used this config. A pool's thread may last have served one that is over, but a
    // thread that blocks in invoke serves only its own.
    Comparator<Run> likely = attached.size() > 1 && Caller.isInvoking() ? HERE_THEN_RECENT : RECENT;
    return attached.stream()
        .max(
            Comparator.<Run, Boolean>comparing(run -> run.node.equals(node))
                .thenComparing(run -> run.likeness(name, keys))
                .thenComparing(likely))
        .or(() -> Optional.ofNullable(token).map(byToken::get))
        .filter(run -> run.name.equals(name));
  }

  /** A resume that has not saved yet may have been given the config of an earlier run. */
  private static Optional<Run> resumed(Collection<Run> candidates, Optional<Run> carried) {
    Stream<Run> fresh = candidates.stream().filter(run -> !run.hasStepped);
    if (carried.isPresent()) {
      return fresh.filter(r -> r.wasLastHere() && r.activeAt > carried.get().activeAt).max(RECENT);
    }
    // What this thread did last comes first, unless that is over and the resume came from another.
    Optional<Run> here = candidates.stream().filter(Run::wasLastHere).max(RECENT);
    if (here.isPresent() && !here.get().hasStepped && !here.get().writer.hasSaved()) {
      return here;
    }
    return fresh.filter(run -> here.isEmpty() || run.activeAt >= here.get().activeAt).max(RECENT);
  }

  private List<Run> awaiting(String name, Predicate<String> node) {
    return all.stream().filter(run -> run.name.equals(name) && node.test(run.node)).toList();
  }
}
