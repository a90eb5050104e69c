package io.github.checkpointd.benchmark;

import java.util.Arrays;
import java.util.Random;

/** Made-up words at Zipf's frequencies, so that they compress like prose and no better. */
final class Texts {
  private static final String LETTERS = "eeettaaooiinnsshhrdlcumwfgypb";
  private static final String[] WORDS = new String[20_000];
  private static final double[] FREQUENCIES = new double[WORDS.length];

  static {
    var random = new Random(0);
    double sum = 0;
    for (int rank = 0; rank < WORDS.length; rank++) {
      var word = new StringBuilder();
      random
          .ints(random.nextInt(2, 10), 0, LETTERS.length())
          .forEach(i -> word.append(LETTERS.charAt(i)));
      WORDS[rank] = word.toString();
      sum += 1.0 / (rank + 1);
      FREQUENCIES[rank] = sum;
    }
  }

  private Texts() {}

  static String question(String threadId, int turn) {
    return text(threadId + turn, 300);
  }

  /** The JSON of the tool call that a question leads to. */
  static String arguments(String question) {
    return "{\"query\":\"" + question.substring(0, 60) + "\"}";
  }

  static String result(String arguments) {
    return text(arguments, 2000);
  }

  static String answer(String result) {
    return text(result.substring(0, 40), 900);
  }

  private static String text(String seed, int length) {
    var random = new Random(seed.hashCode());
    var text = new StringBuilder();
    while (text.length() < length) {
      int found =
          Arrays.binarySearch(FREQUENCIES, random.nextDouble(FREQUENCIES[WORDS.length - 1]));
      text.append(WORDS[found < 0 ? -found - 1 : found]).append(' ');
    }
    return text.substring(0, length);
  }
}
