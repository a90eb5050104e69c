"""Copying threads from and to another LangGraph saver."""
