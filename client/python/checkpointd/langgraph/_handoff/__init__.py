"""Reading and continuing the checkpoints of another runtime."""
