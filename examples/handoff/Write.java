import static org.bsc.langgraph4j.action.AsyncNodeAction.node_async;

import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.UserMessage;
import io.github.checkpointd.Client;
import io.github.checkpointd.langgraph4j.RemoteSaver;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.bsc.langgraph4j.CompileConfig;
import org.bsc.langgraph4j.GraphInput;
import org.bsc.langgraph4j.RunnableConfig;
import org.bsc.langgraph4j.StateGraph;
import org.bsc.langgraph4j.state.AgentState;
import org.bsc.langgraph4j.state.Channel;
import org.bsc.langgraph4j.state.Channels;

/** The last leg: Java acts on the approval, and the run ends. */
public class Write {
  static Map<String, Object> write(AgentState state) {
    List<ChatMessage> messages = state.<List<ChatMessage>>value("messages").orElseThrow();
    String verdict = ((UserMessage) messages.get(messages.size() - 1)).singleText();
    System.out.println("Java wrote " + state.value("ticket").orElseThrow() + ": " + verdict);
    return Map.of();
  }

  static Map<String, Object> elsewhere(AgentState state) {
    throw new UnsupportedOperationException("another language runs this node");
  }

  public static void main(String[] arguments) throws Exception {
    try (Client client = Client.builder().build()) {
      var saver = new RemoteSaver(client);
      Map<String, Channel<?>> channels =
          Map.of("messages", Channels.appenderWithDuplicate(ArrayList::new));
      new StateGraph<>(channels, saver.serializer(AgentState::new))
          .addNode("prepare", node_async(Write::elsewhere))
          .addNode("review", node_async(Write::elsewhere))
          .addNode("write", node_async(Write::write))
          .addEdge(StateGraph.START, "prepare")
          .addEdge("prepare", "review")
          .addEdge("review", "write")
          .addEdge("write", StateGraph.END)
          .compile(CompileConfig.builder().checkpointSaver(saver).build())
          .invoke(GraphInput.resume(), RunnableConfig.builder().threadId(arguments[0]).build());
    }
  }
}
