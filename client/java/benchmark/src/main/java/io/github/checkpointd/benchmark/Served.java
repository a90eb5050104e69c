package io.github.checkpointd.benchmark;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.github.checkpointd.benchmark.Workloads.Graph;
import java.net.URI;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * Times the turns of an agent whose model and tool take time, as benchmarks/served.py does.
 *
 * <p>Arguments: DIRECTORY POSTGRES_URL COUNT PAST NAME=ADDRESS... The result is
 * DIRECTORY/seconds.json, by runtime, figure and saver.
 */
public final class Served {
  private static final String FLOOR = "floor";
  private static final String STOCK = "stock";
  private static final int MODEL_MILLIS = 50;
  private static final int TOOL_MILLIS = 20;
  private static final int EARLY = 2;
  private static final int UNTIMED_TURNS = 2;
  private static final int WARM_UP_TURNS = 10;
  // Ours does less in a turn, so it takes more turns before the JIT has compiled as much of it.
  private static final int OUR_WARM_UP_TURNS = 100;

  private final Map<String, String> addresses = new LinkedHashMap<>();
  private final int count;
  private final int past;

  private Served(int count, int past) {
    this.count = count;
    this.past = past;
  }

  public static void main(String[] arguments) throws Exception {
    Path directory = Path.of(arguments[0]);
    URI database = URI.create(arguments[1]);
    var served = new Served(Integer.parseInt(arguments[2]), Integer.parseInt(arguments[3]));
    Arrays.stream(arguments, 4, arguments.length)
        .map(named -> named.split("=", 2))
        .forEach(named -> served.addresses.put(named[0], named[1]));
    AlibabaWorkloads.createStockTables(database);
    Map<String, Object> seconds = new LinkedHashMap<>();
    seconds.put(
        "Spring AI Alibaba",
        served.compare(
            AlibabaWorkloads::floor,
            () -> AlibabaWorkloads.stock(database),
            AlibabaWorkloads::ours));
    seconds.put(
        "LangGraph4j",
        served.compare(
            LangGraph4jWorkloads::floor,
            () -> LangGraph4jWorkloads.stock(directory.resolve("stock")),
            LangGraph4jWorkloads::ours));
    new ObjectMapper().writeValue(directory.resolve("seconds.json").toFile(), seconds);
  }

  private Map<String, Map<String, List<Double>>> compare(
      Function<String, Workloads> floor,
      Supplier<Workloads> stock,
      Function<String, Workloads> ours)
      throws Exception {
    Map<String, Supplier<Workloads>> savers = new LinkedHashMap<>();
    String first = addresses.values().iterator().next();
    savers.put(FLOOR, () -> floor.apply(first));
    addresses.forEach((name, address) -> savers.put(name, () -> ours.apply(address)));
    savers.put(STOCK, stock);
    for (var saver : savers.entrySet()) {
      Measures.chat(saver.getValue(), WARM_UP_TURNS, !saver.getKey().equals(FLOOR));
    }
    Measures.chat(() -> ours.apply(first), OUR_WARM_UP_TURNS, true);
    // The early turns come last, because their small times show most what is not compiled yet.
    var late = turns(savers, past, false);
    var cold = turns(savers, past, true);
    Map<String, Map<String, List<Double>>> figures = new LinkedHashMap<>();
    figures.put("early turn", turns(savers, EARLY, false));
    figures.put("late turn", late);
    figures.put("cold turn", cold);
    return figures;
  }

  /** The savers take turns, so a slow second of the machine hits them alike. */
  private Map<String, List<Double>> turns(
      Map<String, Supplier<Workloads>> savers, int before, boolean cold) throws Exception {
    Map<String, Chat> chats = new LinkedHashMap<>();
    Map<String, List<Double>> took = new LinkedHashMap<>();
    try {
      for (var saver : savers.entrySet()) {
        chats.put(saver.getKey(), new Chat(saver.getValue()));
        chats.get(saver.getKey()).startThread(before);
      }
      for (int turn = before; turn < before + UNTIMED_TURNS + count; turn++) {
        // Each long checkpoint slows a stock saver's later turns: a dozen would take minutes.
        if (before > EARLY && turn > before) {
          chats.get(STOCK).startThread(turn);
        }
        System.gc(); // or the others would pay for the garbage of the stock saver, which went last
        for (String name : chats.keySet()) {
          Chat chat = chats.get(name);
          // The floor holds its threads itself, so a new one would have none.
          if (cold && !name.equals(FLOOR)) {
            chat.workloads.close();
            chat.open();
          }
          double seconds = Measures.turn(chat.workloads, chat.agent, chat.threadId, turn).seconds();
          if (turn >= before + UNTIMED_TURNS) {
            took.computeIfAbsent(name, n -> new ArrayList<>()).add(seconds);
          }
        }
      }
    } finally {
      chats.values().forEach(chat -> chat.workloads.close());
    }
    return took;
  }

  /** A thread, and the saver that serves it now. */
  private static final class Chat {
    final Supplier<Workloads> opener;
    Workloads workloads;
    Graph agent;
    String threadId;

    Chat(Supplier<Workloads> opener) throws Exception {
      this.opener = opener;
      open();
    }

    void open() throws Exception {
      workloads = opener.get();
      agent = workloads.chatAgent(MODEL_MILLIS, TOOL_MILLIS);
      agent.state(Measures.newThreadId()); // connects
    }

    /** The past is one input: turn by turn, a stock saver would take many minutes. */
    void startThread(int turns) throws Exception {
      threadId = Measures.newThreadId();
      List<Object> messages = new ArrayList<>();
      for (int turn = 0; turn < turns; turn++) {
        Object question = workloads.userMessage(Texts.question(threadId, turn));
        Object call = workloads.model(question);
        Object result = workloads.tool(call);
        messages.addAll(List.of(question, call, result, workloads.model(result)));
      }
      messages.remove(messages.size() - 1); // The graph's model gives the last answer.
      workloads.chatAgent().invoke(threadId, Map.of(Workloads.MESSAGES, messages));
    }
  }
}
