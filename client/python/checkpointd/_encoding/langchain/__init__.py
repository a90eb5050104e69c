"""LangChain's messages in the portable encoding. Only `messages` needs LangChain to be installed."""
