package io.github.checkpointd.testing;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;

/** A real server on SQLite. After {@link #kill}, {@link #start} brings it back where it was. */
public final class Server implements AutoCloseable {
  public static final Path REPOSITORY = Path.of(System.getProperty("repository", ".")).normalize();
  private static Server shared;

  private final Path directory;
  private final List<String> flags;
  private String address = "127.0.0.1:0";
  private Child process;

  public Server(String... flags) throws IOException {
    this.directory = Files.createTempDirectory(Path.of("target"), "server").toAbsolutePath();
    this.flags = List.of(flags);
    start();
  }

  /** Keep to your own threads on it. */
  public static synchronized Server shared() {
    if (shared == null) {
      try {
        shared = new Server();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      Runtime.getRuntime().addShutdownHook(new Thread(shared::close));
    }
    return shared;
  }

  public static String newThreadId() {
    return "thread-" + UUID.randomUUID();
  }

  public void start() throws IOException {
    List<String> command = new ArrayList<>();
    command.addAll(List.of(REPOSITORY.resolve(".venv/bin/checkpointd").toString(), "serve"));
    command.addAll(List.of("--store", "sqlite:///" + directory.resolve("store.db")));
    command.addAll(List.of("--listen", address));
    command.addAll(flags);
    process = new Child(command);
    address = process.await("listening on ([^\\s\"]+:\\d+)");
  }

  public String address() {
    return address;
  }

  public void kill() {
    process.close();
  }

  @Override
  public void close() {
    kill();
    try (Stream<Path> files = Files.list(directory)) {
      files.forEach(file -> file.toFile().delete());
      Files.delete(directory);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
