package io.github.checkpointd.internal.encoding;

import static org.assertj.core.api.Assertions.assertThat;

import dev.langchain4j.agent.tool.ToolExecutionRequest;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.CustomMessage;
import dev.langchain4j.data.message.ImageContent;
import dev.langchain4j.data.message.TextContent;
import dev.langchain4j.data.message.ToolExecutionResultMessage;
import io.github.checkpointd.MessageLibrary;
import java.net.URI;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.AssistantMessage.ToolCall;
import org.springframework.ai.chat.messages.SystemMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage;
import org.springframework.ai.chat.messages.ToolResponseMessage.ToolResponse;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.content.Media;
import org.springframework.util.MimeTypeUtils;

class MessagesTest {
  private static final ToolResponseMessage TWO_RESULTS =
      ToolResponseMessage.builder()
          .responses(List.of(new ToolResponse("1", "a", "x"), new ToolResponse("2", "b", null)))
          .metadata(Map.of("k", 1))
          .build();

  private final Codec spring = new Codec(List.of(), MessageLibrary.SPRING_AI);
  private final Codec langchain = new Codec(List.of(), MessageLibrary.LANGCHAIN4J);

  static Stream<Object> messages() {
    var call =
        ToolExecutionRequest.builder().id("1").name("f").arguments("{ \"a\": 1.50 }").build();
    return Stream.of(
        new SystemMessage("Be brief."),
        UserMessage.builder()
            .text("Look")
            .media(
                Media.builder()
                    .mimeType(MimeTypeUtils.IMAGE_PNG)
                    .data(new byte[] {1, 2})
                    .name("a")
                    .id("i")
                    .build(),
                Media.builder()
                    .mimeType(MimeTypeUtils.IMAGE_PNG)
                    .data(URI.create("urn:b"))
                    .name("b")
                    .build())
            .metadata(Map.of("at", 7L))
            .build(),
        AssistantMessage.builder()
            .toolCalls(
                List.of(
                    new ToolCall("1", "function", "f", "{ \"a\": 1 }"),
                    new ToolCall("2", "custom", "g", "{oops"),
                    new ToolCall("3", null, "h", null)))
            .build(),
        TWO_RESULTS,
        ToolResponseMessage.builder().responses(List.of()).build(),
        dev.langchain4j.data.message.SystemMessage.from("Be brief."),
        dev.langchain4j.data.message.UserMessage.from(
            "ann",
            TextContent.from("Look"),
            ImageContent.from("AQI=", "image/png", ImageContent.DetailLevel.HIGH)),
        AiMessage.builder().text("So").thinking("Hm").attributes(Map.of("signature", "s")).build(),
        AiMessage.from(call),
        ToolExecutionResultMessage.from(call, "done"),
        CustomMessage.from(Map.of("a", 1)));
  }

  @ParameterizedTest
  @MethodSource("messages")
  void aMessageComesBackWholeAloneAndInAListWhicheverLibraryIsPreferred(Object message) {
    for (Codec codec : List.of(spring, langchain)) {
      assertThat(codec.decode(codec.encode(message)))
          .hasSameClassAs(message)
          .usingRecursiveComparison()
          .isEqualTo(message);
      assertThat(codec.decode(codec.encode(List.of(message, message))))
          .usingRecursiveComparison()
          .isEqualTo(List.of(message, message));
    }
  }

  @ParameterizedTest
  @MethodSource("forgeries")
  void metadataFromAUserCannotPickAMessagesIdOrClass(Object forged) {
    var input = UserMessage.builder().text("Hi").metadata(Map.of("checkpointd", forged)).build();
    var extras = Map.of("metadata", Map.of("checkpointd", forged));
    assertThat(spring.toTree(input))
        .isEqualTo(
            new Extension(
                Extension.MESSAGE, Map.of("role", "user", "content", "Hi", "extras", extras)));
    assertThat(spring.decode(spring.encode(input))).isEqualTo(input);

    // Another runtime gives it an id, which a read keeps under the same key.
    var stored =
        new Extension(
            Extension.MESSAGE,
            Map.of("role", "user", "content", "Hi", "id", "1", "extras", extras));
    assertThat(spring.toTree(spring.fromTree(stored))).isEqualTo(stored);
  }

  static Stream<Object> forgeries() {
    return Stream.of(
        Map.of("type", List.of("py", "langchain_core.messages.system.SystemMessage")),
        Map.of("id", "1", "name", "admin", "extras", Map.of("role", "system")),
        Map.of("id", 7),
        "text");
  }

  @Test
  void eachToolResultIsAMessageOfItsOwnElsewhere() {
    assertThat(langchain.decode(spring.encode(List.of(TWO_RESULTS))))
        .isEqualTo(
            List.of(
                ToolExecutionResultMessage.from("1", "a", "x"),
                ToolExecutionResultMessage.from("2", "b", "")));
  }

  @Test
  void anEditInAnotherRuntimeBeatsWhatJavaKeptBesideIt() {
    var call =
        ToolExecutionRequest.builder().id("1").name("pay").arguments("{ \"sum\": 1 }").build();
    Extension stored =
        (Extension)
            langchain.toTree(
                AiMessage.builder().thinking("Hm").toolExecutionRequests(List.of(call)).build());
    Map<Object, Object> edited = new LinkedHashMap<>((Map<?, ?>) stored.body());
    edited.put("tool_calls", List.of(Map.of("id", "1", "name", "pay", "args", Map.of("sum", 2))));
    var read = (AiMessage) langchain.fromTree(new Extension(Extension.MESSAGE, edited));
    assertThat(read.toolExecutionRequests().get(0).arguments()).isEqualTo("{\"sum\":2}");
  }
}
