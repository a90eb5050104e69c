"""The calls of MemoryService."""
