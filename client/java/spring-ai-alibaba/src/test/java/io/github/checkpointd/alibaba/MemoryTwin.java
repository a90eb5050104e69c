package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.store.StoreItem;
import com.alibaba.cloud.ai.graph.store.StoreSearchRequest;
import io.github.checkpointd.Client;
import io.github.checkpointd.springai.RemoteChatMemoryRepository;
import java.util.List;
import java.util.Map;
import org.springframework.ai.chat.messages.AssistantMessage;

/** Java's part in tests/java/test_memory.py: {@code ADDRESS ID} goes on from what Python wrote. */
final class MemoryTwin {
  private MemoryTwin() {}

  private static List<float[]> embed(List<String> texts) {
    return texts.stream().map(text -> new float[] {text.contains("tea") ? 1 : 0, 1}).toList();
  }

  public static void main(String[] arguments) {
    String id = arguments[1];
    try (Client client = Client.connect(arguments[0])) {
      var store = new RemoteStore(client, it -> it.index(MemoryTwin::embed, "note.text"));
      var read = store.getVersioned(List.of(id), "python").orElseThrow();
      var query = StoreSearchRequest.builder().namespace(id).query("tea").build();
      var ranking =
          store.searchByMeaning(query).stream().map(it -> List.of(it.item().getKey(), it.score()));
      Map<String, Object> seen =
          Map.of(
              "copy", read.value().getValue(),
              "revision", read.revision(),
              "ranking", ranking.toList(),
              "note", Map.of("text", "a window seat"));
      store.putItem(StoreItem.of(List.of(id, "用户"), "java", seen));

      var chats = new RemoteChatMemoryRepository(client);
      var said = chats.findVersioned(id);
      var asked = ((AssistantMessage) said.value().get(1)).getToolCalls().get(0);
      var again =
          new AssistantMessage.ToolCall("call-2", "function", asked.name(), asked.arguments());
      said.value()
          .add(AssistantMessage.builder().content("again").toolCalls(List.of(again)).build());
      chats.saveAll(id, said.value(), said.revision());
    }
  }
}
