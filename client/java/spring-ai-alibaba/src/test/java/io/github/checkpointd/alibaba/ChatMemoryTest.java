package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.checkpointd.Client;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.HandoffException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.springai.RemoteChatMemoryRepository;
import io.github.checkpointd.testing.Server;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.springframework.ai.chat.client.ChatClient;
import org.springframework.ai.chat.client.advisor.MessageChatMemoryAdvisor;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.memory.ChatMemoryRepository;
import org.springframework.ai.chat.memory.InMemoryChatMemoryRepository;
import org.springframework.ai.chat.memory.MessageWindowChatMemory;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.Message;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import org.springframework.ai.chat.prompt.Prompt;
import reactor.core.publisher.Flux;

class ChatMemoryTest {
  private final Client client = Client.connect(Server.shared().address());
  private final RemoteChatMemoryRepository repository = new RemoteChatMemoryRepository(client);
  private final String id = Server.newThreadId();

  /** It answers with all that it was shown. */
  private static final class Echo implements ChatModel {
    @Override
    public ChatResponse call(Prompt prompt) {
      var shown = prompt.getInstructions().stream().map(Message::getText).toList();
      return new ChatResponse(List.of(new Generation(new AssistantMessage(shown.toString()))));
    }

    @Override
    public Flux<ChatResponse> stream(Prompt prompt) {
      return Flux.just(call(prompt));
    }
  }

  @AfterEach
  void close() {
    client.close();
  }

  private static ChatMemory window(ChatMemoryRepository in) {
    return MessageWindowChatMemory.builder().chatMemoryRepository(in).maxMessages(4).build();
  }

  private ChatClient.ChatClientRequestSpec ask(ChatMemoryRepository in, String text) {
    var advisor = MessageChatMemoryAdvisor.builder(window(in)).conversationId(id).build();
    return ChatClient.create(new Echo()).prompt().advisors(advisor).user(text);
  }

  @Test
  void theAdvisorRunsAsOnTheStockRepositoryAndWhatLeftTheWindowStays() {
    var stock = new InMemoryChatMemoryRepository();
    for (String text : List.of("one", "two", "three")) {
      try (var restarted = Client.connect(Server.shared().address())) {
        assertThat(ask(new RemoteChatMemoryRepository(restarted), text).call().content())
            .isEqualTo(ask(stock, text).call().content());
      }
    }
    assertThat(repository.findByConversationId(id))
        .hasSize(4)
        .isEqualTo(stock.findByConversationId(id));
    assertThat(ask(repository, "four").stream().content().blockLast())
        .isEqualTo(ask(stock, "four").stream().content().blockLast());
    assertThat(client.list("chat:" + id).map(it -> it.values().get("messages")))
        .endsWith(List.of(new UserMessage("one")));
  }

  @Test
  void aConditionalSaveKeepsToolCallsAndRefusesAStaleRevision() {
    List<Message> said =
        new AlibabaGraphs().lookup("T9").stream().map(Message.class::cast).toList();
    var none = repository.findVersioned(id);
    long revision = repository.saveAll(id, said, none.revision());
    assertThatExceptionOfType(ConflictException.class)
        .isThrownBy(() -> repository.saveAll(id, List.of(), none.revision()));
    var read = repository.findVersioned(id);
    assertThat(read.revision()).isEqualTo(revision);
    assertThat(read.value()).isEqualTo(said);
    assertThat(((AssistantMessage) read.value().get(1)).getToolCalls()).hasSize(1);
  }

  @Test
  void aSlidingWindowStoresEachMessageOnce() {
    var random = new Random(16);
    byte[] noise = new byte[15_000];
    for (int turn = 0; turn < 20; turn++) {
      random.nextBytes(noise);
      window(repository).add(id, new UserMessage(Base64.getEncoder().encodeToString(noise)));
    }
    assertThat(client.getThread("chat:" + id).orElseThrow().sizeBytes()).isLessThan(20 * 25_000);
  }

  @Test
  void aConversationLeavesTheThreadOfTheSameIdAlone() {
    client.put(id, Map.of("order", 7));
    assertThat(repository.findConversationIds()).doesNotContain(id);
    new RemoteChatMemoryRepository(client, (name, put) -> put.labels(Map.of("user", name)))
        .saveAll(id, List.of(new UserMessage("hello")));
    assertThat(repository.findConversationIds()).containsOnlyOnce(id);
    assertThat(client.listThreads(it -> it.labels(Map.of("user", id))))
        .singleElement()
        .matches(row -> row.preview().equals("hello"));
    repository.deleteByConversationId(id);
    assertThat(repository.findByConversationId(id)).isEmpty();
    assertThat(client.get(id).orElseThrow().values()).isEqualTo(Map.of("order", 7));
  }

  @Test
  void whatIsNoConversationIsAnErrorAndNeverAnEmptyOne() {
    client.put("chat:" + id, Map.of("messages", List.of("text")));
    assertThatExceptionOfType(HandoffException.class)
        .isThrownBy(() -> repository.findByConversationId(id));
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> repository.findByConversationId(null));
  }
}
