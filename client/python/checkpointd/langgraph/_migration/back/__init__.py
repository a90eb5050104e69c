"""The way back: writing a thread into a stock LangGraph saver."""
