package io.github.checkpointd.testing;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Pattern;

/** A process that is killed, without warning, when it is closed. */
public final class Child implements AutoCloseable {
  private final Path log = Files.createTempFile(Path.of("target"), "child", ".log");
  private final Process process;

  public Child(List<String> command) throws IOException {
    process =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
  }

  public static Child jvm(Class<?> main, String... arguments) throws IOException {
    return jvm(List.of(), main, arguments);
  }

  public static Child jvm(List<String> options, Class<?> main, String... arguments)
      throws IOException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"));
    command.addAll(List.of("-cp", System.getProperty("java.class.path")));
    command.addAll(options);
    command.add(main.getName());
    command.addAll(List.of(arguments));
    return new Child(command);
  }

  public void tell(String line) throws IOException {
    process.getOutputStream().write((line + "\n").getBytes(StandardCharsets.UTF_8));
    process.getOutputStream().flush();
  }

  public void signal(String name) throws IOException {
    new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).start().onExit().join();
  }

  public String output() throws IOException {
    return Files.readString(log);
  }

  /** The first group of the pattern, once the output has it. */
  public String await(String pattern) throws IOException {
    Instant deadline = Instant.now().plusSeconds(120);
    while (true) {
      boolean over = !process.isAlive() || Instant.now().isAfter(deadline);
      String output = output();
      var match = Pattern.compile(pattern).matcher(output);
      if (match.find()) {
        return match.group(1);
      }
      if (over) {
        close();
        throw new AssertionError("No " + pattern + " in:\n" + output);
      }
      LockSupport.parkNanos(Duration.ofMillis(20).toNanos());
    }
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
    log.toFile().delete();
  }
}
