package io.github.checkpointd.internal.session;

import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Stream;

/** Follows page tokens. The first page is fetched at once, and the others when they are reached. */
public final class Pages {
  /** An empty token marks the last page. */
  public record Page<T>(List<T> items, String nextToken) {}

  private Pages() {}

  public static <T> Stream<T> stream(Function<String, Page<T>> fetch) {
    return Stream.iterate(
            fetch.apply(""),
            Objects::nonNull,
            page -> page.nextToken().isEmpty() ? null : fetch.apply(page.nextToken()))
        .flatMap(page -> page.items().stream());
  }
}
