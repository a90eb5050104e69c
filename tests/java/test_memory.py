"""Long-term memory and chat memory, between Java and Python."""

import subprocess

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph

from checkpointd.langgraph import RemoteSaver, RemoteStore
from tests.java.projects import dependency, jvm, run_project

VALUE = {
    "note": {"text": "green tea 😀"},
    "numbers": [0, -1, 2**40, 2**70, 0.1, 1.0, 1e300],
    "others": [True, None, "", '"\\\n\0', [], {}],
    "k" * 60_000: 1,
}

SPRING_AI_ALONE = """
import io.github.checkpointd.Client;
import org.springframework.ai.chat.memory.ChatMemory;
import org.springframework.ai.chat.messages.UserMessage;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;

@EnableAutoConfiguration
public class Main {
  public static void main(String[] args) {
    try (var context = SpringApplication.run(Main.class, "--logging.level.root=off", "--spring.main.banner-mode=off")) {
      context.getBean(ChatMemory.class).add("alone", new UserMessage("hello"));
      System.out.println(context.getBean(Client.class).getThread("chat:alone").get().preview());
    }
  }
}
"""


def test_what_one_language_writes_the_other_reads(sqlite_server, thread_id):
    index = {"dims": 2, "embed": lambda texts: [[float("tea" in text), 1] for text in texts], "fields": ["note.text"]}
    call = {"id": "call-1", "name": "track", "args": {"order": 7}, "type": "tool_call"}
    said = [HumanMessage("where?"), AIMessage("", tool_calls=[call]), ToolMessage("sent", tool_call_id="call-1")]
    config = {"configurable": {"thread_id": f"chat:{thread_id}"}}
    with RemoteStore(sqlite_server.address, index=index) as store, RemoteSaver(sqlite_server.address) as saver:
        store.put((thread_id,), "python", VALUE)
        store.put((thread_id,), "other", {"note": {"text": "coffee"}})
        builder = StateGraph(MessagesState).add_node("chat", lambda _: {}).add_edge(START, "chat")
        graph = builder.compile(checkpointer=saver)
        before = graph.invoke({"messages": said}, config)["messages"]

        command = [*jvm("spring-ai-alibaba", "alibaba.MemoryTwin"), sqlite_server.address, thread_id]
        subprocess.run(command, check=True, timeout=120)

        seen = store.get((thread_id, "用户"), "java").value
        assert repr(seen["copy"]) == repr(VALUE)
        assert seen["revision"] == store.get((thread_id,), "python").revision
        assert seen["ranking"] == [["python", pytest.approx(1)], ["other", pytest.approx(0.5**0.5)]]
        [found] = store.search((thread_id, "用户"), query="a seat")
        assert (found.key, found.score) == ("java", pytest.approx(1))
        *kept, added = graph.get_state(config).values["messages"]
        assert kept == before
        assert (added.text, added.tool_calls) == ("again", [call | {"id": "call-2"}])


@pytest.mark.full
def test_the_starter_keeps_the_chat_memory_of_an_application_without_spring_ai_alibaba(sqlite_server, tmp_path):
    artifacts = [
        "io.github.checkpointd:checkpointd-spring-ai-alibaba:0.2.0",
        "org.springframework.ai:spring-ai-starter-model-chat-memory:1.1.2",
        "org.springframework.boot:spring-boot-starter-actuator:3.5.8",
    ]
    assert run_project("".join(map(dependency, artifacts)), SPRING_AI_ALONE, tmp_path, sqlite_server) == "hello\n"
    assert "graph-core" not in (tmp_path / "path").read_text()
