package io.github.checkpointd.testing;

import io.github.checkpointd.Client;
import java.time.Duration;
import java.util.Map;
import java.util.Scanner;

/** Appends to each thread that its input names. Its arguments are an address and a timeout. */
public final class Putter {
  private Putter() {}

  public static void main(String[] arguments) {
    var settings = Client.builder().address(arguments[0]).timeout(Duration.parse(arguments[1]));
    try (Client client = settings.build()) {
      for (var input = new Scanner(System.in); input.hasNext(); ) {
        String threadId = input.next();
        client.put(threadId, Map.of());
        System.out.println("stored " + threadId);
      }
    }
  }
}
