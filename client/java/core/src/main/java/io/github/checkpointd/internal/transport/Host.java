package io.github.checkpointd.internal.transport;

import com.google.common.net.InetAddresses;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * The server's name, and the addresses that it has now.
 *
 * <p>The JVM keeps each answer for 30 seconds, and that setting belongs to the application. But it
 * keeps them by their spelling, and host names ignore case. So a name whose case changes with each
 * second is looked up anew.
 */
final class Host {
  // These give more spellings than the JVM keeps an answer for seconds, and few enough to cache.
  private static final int VARIED_LETTERS = 6;

  private final String name;
  // Some hosts files mind case. Other spellings are trusted once one has agreed with the name.
  private volatile boolean ignoresCase;

  /** An IPv6 address is given without its brackets. */
  Host(String name) {
    this.name = name;
  }

  String name() {
    return name;
  }

  boolean isThisMachine() {
    if (InetAddresses.isInetAddress(name)) {
      InetAddress address = InetAddresses.forString(name);
      return address.isLoopbackAddress() || address.isAnyLocalAddress();
    }
    return name.matches("(?i)(.+\\.)?localhost\\.?");
  }

  List<InetAddress> addresses() throws UnknownHostException {
    List<InetAddress> fresh = isThisMachine() ? List.of() : freshAddresses();
    if (ignoresCase && !fresh.isEmpty()) {
      return fresh;
    }
    List<InetAddress> cached = List.of(InetAddress.getAllByName(name));
    ignoresCase |= !Collections.disjoint(fresh, cached);
    return cached;
  }

  private List<InetAddress> freshAddresses() {
    try {
      List<InetAddress> found = new ArrayList<>();
      for (InetAddress address : InetAddress.getAllByName(spellingOfThisSecond())) {
        // Error messages then show the name as it was given.
        found.add(InetAddress.getByAddress(name, address.getAddress()));
      }
      return found;
    } catch (UnknownHostException unknown) {
      return List.of();
    }
  }

  private String spellingOfThisSecond() {
    int upper =
        Math.floorMod(TimeUnit.NANOSECONDS.toSeconds(System.nanoTime()), 1 << VARIED_LETTERS);
    char[] letters = name.toCharArray();
    for (int i = 0; i < letters.length; i++) {
      if (Character.isLetter(letters[i])) {
        letters[i] = upper % 2 == 1 ? Character.toUpperCase(letters[i]) : letters[i];
        upper /= 2;
      }
    }
    return new String(letters);
  }
}
