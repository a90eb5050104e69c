"""A chat model that gives prepared answers."""

from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage


class ScriptedModel(FakeMessagesListChatModel):
    def bind_tools(self, tools, **_):
        return self


def calling(tool, **arguments):
    return AIMessage("", tool_calls=[{"id": f"call-{tool}", "name": tool, "args": arguments}])


def scripted(*answers):
    return ScriptedModel(responses=[AIMessage(one) if isinstance(one, str) else one for one in answers])
