"""The recipe of docs/recipes.md for Spring AI Alibaba."""

import pytest

from tests.java.projects import run_project
from tests.support.pages import recipe

# The model calls a tool for each question, and then answers with all that it was shown.
PROGRAM = """
IMPORTS
import java.util.List;
import org.springframework.ai.chat.messages.*;
import org.springframework.ai.chat.model.*;
import org.springframework.ai.chat.prompt.Prompt;
import org.springframework.ai.model.tool.ToolCallingChatOptions;
import org.springframework.ai.support.ToolCallbacks;
import org.springframework.ai.tool.annotation.Tool;
import reactor.core.publisher.Flux;

public class Main implements ChatModel {
  @Tool
  public String track() {
    return "shipped";
  }

  public ChatResponse call(Prompt prompt) {
    List<Message> shown = prompt.getInstructions();
    var answer = AssistantMessage.builder().content("");
    if (shown.get(shown.size() - 1) instanceof UserMessage) {
      answer.toolCalls(List.of(new AssistantMessage.ToolCall("call-" + shown.size(), "function", "track", "{}")));
    } else {
      answer.content(shown.stream().map(message -> message.getMessageType().getValue()).toList().toString());
    }
    return new ChatResponse(List.of(new Generation(answer.build())));
  }

  public ToolCallingChatOptions getDefaultOptions() {
    return ToolCallingChatOptions.builder().build();
  }

  public Flux<ChatResponse> stream(Prompt prompt) {
    return Flux.just(call(prompt));
  }

  public static void main(String[] args) throws Exception {
    var model = new Main();
    var tools = ToolCallbacks.from(model);
    for (int turn = 0; turn < 2; turn++) {
      RECIPE
    }
  }
}
"""


@pytest.mark.full
def test_a_new_react_agent_goes_on_with_the_conversation(sqlite_server, tmp_path):
    [dependencies], [code] = (recipe("Spring AI Alibaba's ReactAgent", kind) for kind in ("xml", "java"))
    imports, _, body = code.replace("127.0.0.1:7733", sqlite_server.address).partition("\n\n")
    program = PROGRAM.replace("IMPORTS", imports).replace("RECIPE", body)
    assert run_project(dependencies, program, tmp_path, sqlite_server).splitlines() == [
        "[user, assistant, tool]",
        "[user, assistant, tool, assistant, user, assistant, tool]",
    ]
