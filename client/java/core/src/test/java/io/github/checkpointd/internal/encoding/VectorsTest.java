package io.github.checkpointd.internal.encoding;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import com.google.protobuf.ByteString;
import io.github.checkpointd.DataLossException;
import io.github.checkpointd.MessageLibrary;
import io.github.checkpointd.Opaque;
import io.github.checkpointd.testing.Server;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.ToolResponseMessage;

/** The vectors that all languages pass. */
class VectorsTest {
  private final Codec spring = new Codec(List.of(), MessageLibrary.SPRING_AI);
  private final Codec langchain = new Codec(List.of(), MessageLibrary.LANGCHAIN4J);

  private static Stream<Named<Map<?, ?>>> vectors(String kind) throws IOException {
    String text = Files.readString(Server.REPOSITORY.resolve("tests/vectors/values.json"));
    return ((List<?>) ((Map<?, ?>) Json.parse(text, 0)).get(kind))
        .stream()
            .map(vector -> Named.of((String) ((Map<?, ?>) vector).get("name"), (Map<?, ?>) vector));
  }

  static Stream<Named<Map<?, ?>>> values() throws IOException {
    return vectors("values");
  }

  static Stream<Named<Map<?, ?>>> malformed() throws IOException {
    return vectors("malformed");
  }

  @ParameterizedTest
  @MethodSource("values")
  void aVectorIsReadAndWrittenBack(Map<?, ?> vector) {
    Object stored = Packing.unpack(ByteString.fromHex((String) vector.get("hex")));
    Object read = spring.fromTree(stored);
    if (PortableMessage.map(vector.get("value")).get("$message") instanceof Map<?, ?> shape) {
      String text =
          read instanceof ToolResponseMessage tool
              ? tool.getResponses().get(0).responseData()
              : ((Message) read).getText();
      assertThat(List.of(((Message) read).getMessageType().getValue(), text))
          .isEqualTo(List.of(shape.get("role"), shape.get("content")));
      assertThat(((Extension) spring.toTree(read)).body()).isEqualTo(shape);
      assertThat(langchain.fromTree(stored))
          .isInstanceOf(dev.langchain4j.data.message.ChatMessage.class);
    } else {
      assertThat(read).isEqualTo(expected(vector.get("value")));
    }
    assertThat(Packing.unpack(spring.encode(read))).isEqualTo(stored);

    // LangChain4j's messages have no room for ids and extras, so there it takes a saver's memory.
    Originals originals = Originals.of("data", stored, langchain);
    Object again = langchain.toTree(langchain.fromTree(stored));
    assertThat(originals == null ? again : originals.restore(again)).isEqualTo(stored);
  }

  @ParameterizedTest
  @MethodSource("malformed")
  void aMalformedVectorIsAnError(Map<?, ?> vector) {
    assertThatExceptionOfType(DataLossException.class)
        .isThrownBy(() -> spring.decode(ByteString.fromHex((String) vector.get("hex"))));
  }

  private static Object expected(Object json) {
    if (json instanceof List<?> items) {
      return items.stream().map(VectorsTest::expected).toList();
    }
    if (!(json instanceof Map<?, ?> map)) {
      return json;
    }
    String tag = map.size() == 1 ? (String) map.keySet().iterator().next() : "";
    String text = String.valueOf(map.get(tag));
    Map<?, ?> fields = PortableMessage.map(map.get(tag));
    return switch (tag) {
      case "$int" -> Long.valueOf(text);
      case "$bytes" -> HexFormat.of().parseHex(text);
      case "$datetime" ->
          text.contains("+") ? OffsetDateTime.parse(text) : LocalDateTime.parse(text);
      case "$date" -> LocalDate.parse(text);
      case "$uuid" -> UUID.fromString(text);
      case "$decimal" -> new BigDecimal(text);
      case "$set" -> Set.copyOf((List<?>) expected(map.get(tag)));
      case "$record" -> expected(fields.get("value"));
      case "$extension" ->
          new Opaque(
              (Integer) fields.get("code"), HexFormat.of().parseHex((String) fields.get("bytes")));
      case "$opaque" -> {
        var parts =
            List.of(
                fields.get("language"),
                fields.get("format"),
                ByteString.fromHex((String) fields.get("bytes")));
        yield new Opaque(Extension.OPAQUE, Packing.pack(parts).toByteArray());
      }
      default -> {
        Map<Object, Object> entries = new HashMap<>();
        map.forEach((key, value) -> entries.put(key, expected(value)));
        yield entries;
      }
    };
  }
}
