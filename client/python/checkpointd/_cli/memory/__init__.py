"""The commands for long-term memory."""
