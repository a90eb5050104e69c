"""How values are stored once, as layouts over a thread's log of chunks."""
