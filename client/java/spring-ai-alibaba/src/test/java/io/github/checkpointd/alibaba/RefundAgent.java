package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.agent.ReactAgent;
import com.alibaba.cloud.ai.graph.agent.hook.hip.HumanInTheLoopHook;
import io.github.checkpointd.Client;
import io.github.checkpointd.Status;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.ai.chat.model.ChatModel;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import org.springframework.ai.tool.function.FunctionToolCallback;

/**
 * An agent whose refunds need approval. It is also the JVM's part in tests/steering/test_inbox.py.
 */
final class RefundAgent {
  record Refund(int amount) {}

  private RefundAgent() {}

  static ReactAgent build(RemoteSaver saver, Consumer<Integer> refunded) {
    ChatModel model =
        prompt -> {
          var said = prompt.getInstructions();
          int last = said.size() - 1;
          boolean again = last == 2 && said.get(0).getText().equals("refund twice");
          var call =
              new AssistantMessage.ToolCall(
                  again ? "call-2" : "call-1", "function", "refund", "{\"amount\":20}");
          var reply =
              again || said.get(last) instanceof UserMessage
                  ? AssistantMessage.builder().content("").toolCalls(List.of(call)).build()
                  : new AssistantMessage("Done");
          return new ChatResponse(List.of(new Generation(reply)));
        };
    Consumer<Refund> refund = order -> refunded.accept(order.amount());
    return ReactAgent.builder()
        .name("support")
        .model(model)
        .tools(FunctionToolCallback.builder("refund", refund).inputType(Refund.class).build())
        .hooks(HumanInTheLoopHook.builder().approvalOn("refund", "It moves money").build())
        .saver(saver)
        .build();
  }

  /**
   * {@code ADDRESS THREAD INBOX} asks for the user u7, and resumes as staff once it is answered.
   */
  public static void main(String[] arguments) throws Exception {
    try (Client client = Client.connect(arguments[0])) {
      var saver = new RemoteSaver(client, it -> it.fixedLabels("user_id", "inbox"));
      ReactAgent agent = build(saver, amount -> System.out.println("refunded " + amount));
      saver.describe(agent.getAndCompileGraph());
      var config =
          RunnableConfig.builder().threadId(arguments[1]).addMetadata("inbox", arguments[2]);
      agent.invoke("refund", config.addMetadata("user_id", "u7").build());

      var staff = RunnableConfig.builder().threadId(arguments[1]).addMetadata("user_id", "staff");
      var inbox = Map.of("inbox", arguments[2]);
      try (var rows = client.watchThreads(it -> it.labels(inbox).status(Status.INTERRUPTED))) {
        rows.filter(row -> row.id().equals(arguments[1]) && row.answeredAt().isPresent())
            .findFirst();
      }
      for (int attempt = 0; attempt < 2; attempt++) {
        var answered = saver.answered(staff.build());
        if (answered.isPresent()) {
          agent.invoke(Map.of(), answered.get());
        }
      }
    }
    System.exit(0);
  }
}
