"""Long-term memory, as a LangGraph store."""
