package io.github.checkpointd.testing;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;

/** Collects what the client logs until it is closed. */
public final class Logs extends Handler implements AutoCloseable {
  public final List<String> lines = new CopyOnWriteArrayList<>();

  private final Logger logger = Logger.getLogger("io.github.checkpointd");

  public Logs() {
    logger.addHandler(this);
  }

  @Override
  public void publish(LogRecord record) {
    lines.add(new SimpleFormatter().formatMessage(record));
  }

  @Override
  public void flush() {}

  @Override
  public void close() {
    logger.removeHandler(this);
  }
}
