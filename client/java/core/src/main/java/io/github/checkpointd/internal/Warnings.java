package io.github.checkpointd.internal;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import com.google.common.base.Ascii;
import java.lang.System.Logger.Level;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Logs each warning once, because its cause comes up again at every step. */
public final class Warnings {
  private static final System.Logger LOG = System.getLogger("io.github.checkpointd");
  // Warnings name users' keys, of which there can be any number.
  private static final int MAX_WARNINGS = 1000;
  private static final int MAX_QUOTED = 200;

  private final Set<String> given = ConcurrentHashMap.newKeySet();

  public void once(String text) {
    if (given.size() < MAX_WARNINGS && given.add(text)) {
      LOG.log(Level.WARNING, text);
    }
  }

  /** Makes a user's text safe to put into one line of a log. */
  public static String quote(String text) {
    String cut = Ascii.truncate(text, MAX_QUOTED, "...");
    return '"' + new String(JsonStringEncoder.getInstance().quoteAsString(cut)) + '"';
  }
}
