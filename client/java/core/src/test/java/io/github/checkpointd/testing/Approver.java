package io.github.checkpointd.testing;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/**
 * A process that approves each page that it is sent as {@code THREAD CHECKPOINT MILLISECONDS},
 * where the last is the time that the payment takes.
 */
final class Approver {
  private Approver() {}

  public static void main(String[] arguments) throws Exception {
    serve(Driver.graphs(arguments[0], Client.connect(arguments[1])));
  }

  static <C> Graphs.Graph<C> order(Graphs<C> graphs, Graphs.Node<C> pay) {
    return graphs.chain().then("quote").then("pay", pay).pauseBefore("pay").compile();
  }

  private static <C> void serve(Graphs<C> graphs) throws IOException {
    var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    System.out.println("ready");
    for (String line; (line = lines.readLine()) != null; ) {
      String[] page = line.split(" ");
      Graphs.Node<C> pay =
          (state, config) -> {
            System.out.println(page[0] + " pays");
            Thread.sleep(Long.parseLong(page[2]));
            return Map.of();
          };
      try {
        order(graphs, pay).resume(graphs.saver().expect(graphs.config(page[0], page[1], Map.of())));
        System.out.println(page[0] + " ends: approved.");
      } catch (ConflictException refused) {
        System.out.println(page[0] + " ends: refused.");
      } catch (RuntimeException e) {
        System.out.println(page[0] + " ends: " + e + ".");
      }
    }
  }
}
