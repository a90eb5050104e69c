"""Copying threads from another LangGraph saver."""
