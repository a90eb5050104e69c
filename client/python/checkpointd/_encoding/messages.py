"""The one class of the encoding that can be found inside a message.

A user's serializer may have stored it by name, for example in a pickle. So this module and the class must keep
their names. The code that encodes messages is in `langchain.messages`.
"""

from typing import Any


class _Kept(dict[str, Any]):
    """Holds what another runtime wrote in a message and LangChain has no field for.

    Only a read makes one, so a user's input cannot pick the role or the class of its message.
    """
