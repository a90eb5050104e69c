package io.github.checkpointd.testing;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** What a module promises is in its public-api.txt. A released line must never change or go. */
public abstract class PublicSurface {
  private static final Path CLASSES = Path.of("target/classes");
  private static final String UNPROMISED = ".*\\b(internal|v1|io\\.grpc|com\\.google)\\..*";

  @Test
  void theModuleOffersExactlyWhatItsListSays() throws IOException {
    Path found = Files.write(Path.of("target/public-api.txt"), surface());
    assertThat(Path.of("public-api.txt"))
        .as("If the change is meant, copy %s over it", found.toAbsolutePath())
        .hasSameTextualContentAs(found);
  }

  @Test
  void noSignatureNamesATypeThatIsNotPromised() throws IOException {
    assertThat(surface()).isNotEmpty().noneMatch(line -> line.matches(UNPROMISED));
  }

  private static List<String> surface() throws IOException {
    try (Stream<Path> files = Files.walk(CLASSES)) {
      return files
          .map(file -> CLASSES.relativize(file).toString().replace(File.separatorChar, '.'))
          .filter(name -> name.endsWith(".class") && !name.matches(UNPROMISED))
          .map(name -> name.substring(0, name.lastIndexOf('.')))
          .sorted()
          .<Class<?>>map(name -> Graphs.unchecked(() -> Class.forName(name)))
          .filter(PublicSurface::isPublic)
          .flatMap(PublicSurface::describe)
          .map(
              line ->
                  line.replaceAll(
                      "public |java\\.(lang|util(\\.function)?)\\.(?=[A-Z])|io\\.github\\.checkpointd\\.",
                      ""))
          .toList();
    }
  }

  private static boolean isPublic(Class<?> type) {
    return type == null
        || (Modifier.isPublic(type.getModifiers()) && isPublic(type.getEnclosingClass()));
  }

  private static Stream<String> describe(Class<?> type) {
    List<String> parents = new ArrayList<>();
    Stream.concat(
            Stream.ofNullable(type.getGenericSuperclass()),
            Arrays.stream(type.getGenericInterfaces()))
        .filter(parent -> parent != Object.class)
        .forEach(parent -> parents.add(parent.getTypeName()));
    Stream<String> fields =
        Arrays.stream(type.getDeclaredFields())
            .filter(field -> Modifier.isPublic(field.getModifiers()))
            .map(Field::toGenericString);
    Stream<String> calls =
        Stream.<Executable>concat(
                Arrays.stream(type.getConstructors()), Arrays.stream(type.getDeclaredMethods()))
            .filter(call -> Modifier.isPublic(call.getModifiers()) && !call.isSynthetic())
            .map(Executable::toGenericString);
    return Stream.concat(
        Stream.of(
            type.toGenericString().replaceAll("(non-)?sealed ", "")
                + (parents.isEmpty() ? "" : " : " + String.join(", ", parents))),
        Stream.concat(fields, calls)
            .map(member -> "  " + member.replace(type.getName() + ".", ""))
            .sorted());
  }
}
