package io.github.checkpointd.benchmark;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;

/**
 * Runs savers by turns in one JVM, and writes their seconds as JSON, by title, figure and saver.
 *
 * <p>Arguments: DIRECTORY POSTGRES_URL ADDRESS ROUNDS TURNS. The result is DIRECTORY/seconds.json.
 */
public final class Main {
  private static final int FULL_TURNS = 200;
  private static final int STEPS = 200;
  private static final int CONVERSATIONS = 16;
  private static final int WARM_UP_TURNS = 15;
  // A stock saver's time grows so fast with the chat that a longer one would take minutes.
  private static final int POSTGRES_SAVER_TURNS = 50;
  private static final int FILE_SAVER_TURNS = 20;

  private final Map<String, Map<String, Map<String, List<Double>>>> seconds = new LinkedHashMap<>();
  private final int rounds;
  private final int turns;

  private Main(int rounds, int turns) {
    this.rounds = rounds;
    this.turns = turns;
  }

  public static void main(String[] arguments) throws Exception {
    Path directory = Path.of(arguments[0]);
    URI database = URI.create(arguments[1]);
    String address = arguments[2];
    var main = new Main(Integer.parseInt(arguments[3]), Integer.parseInt(arguments[4]));
    AlibabaWorkloads.createStockTables(database);
    main.compare(
        "Spring AI Alibaba",
        "PostgresSaver",
        () -> AlibabaWorkloads.floor(address),
        () -> AlibabaWorkloads.stock(database),
        () -> AlibabaWorkloads.ours(address),
        POSTGRES_SAVER_TURNS);
    main.compare(
        "LangGraph4j",
        "FileSystemSaver",
        () -> LangGraph4jWorkloads.floor(address),
        () -> LangGraph4jWorkloads.stock(directory.resolve("stock")),
        () -> LangGraph4jWorkloads.ours(address),
        FILE_SAVER_TURNS);
    new ObjectMapper().writeValue(directory.resolve("seconds.json").toFile(), main.seconds);
  }

  private void compare(
      String runtime,
      String rival,
      Supplier<Workloads> floor,
      Supplier<Workloads> stock,
      Supplier<Workloads> ours,
      int stockTurns)
      throws Exception {
    var savers = new TreeMap<>(Map.of("floor", floor, "stock", stock, "ours", ours));
    int shared = Math.min(turns, stockTurns);
    for (var saver : savers.entrySet()) {
      measure(
          saver.getKey(),
          saver.getValue(),
          Math.min(shared, WARM_UP_TURNS),
          Math.min(turns, FULL_TURNS / 4));
    }
    // Ours does less in a turn, so it takes more turns before the JIT has compiled as much of it.
    Measures.chat(ours, turns / 2, true);
    for (int round = 0; round < rounds; round++) {
      for (var saver : savers.entrySet()) {
        String name = saver.getKey();
        note(
            runtime + " beside " + rival,
            shared,
            name,
            measure(name, saver.getValue(), shared, turns));
        if (shared < turns && !name.equals("stock")) {
          note(runtime, turns, name, Measures.chat(saver.getValue(), turns, name.equals("ours")));
        }
      }
    }
  }

  /** The steps and the fleet are at their full size when {@code size} is 200. */
  private static Map<String, Double> measure(
      String name, Supplier<Workloads> saver, int turns, int size) throws Exception {
    System.gc();
    Map<String, Double> figures = new TreeMap<>(Measures.chat(saver, turns, !name.equals("floor")));
    figures.putAll(Measures.steps(saver, STEPS * size / FULL_TURNS));
    figures.putAll(Measures.fleet(saver, Math.max(1, CONVERSATIONS * size / FULL_TURNS)));
    return figures;
  }

  private void note(String subject, int length, String saver, Map<String, Double> figures) {
    var table =
        seconds.computeIfAbsent(subject + ", " + length + " turns", title -> new TreeMap<>());
    figures.forEach(
        (figure, took) ->
            table
                .computeIfAbsent(figure, f -> new TreeMap<>())
                .computeIfAbsent(saver, s -> new ArrayList<>())
                .add(took));
  }
}
