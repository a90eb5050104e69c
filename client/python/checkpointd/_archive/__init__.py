"""The archive file, and checking that copied threads and memories arrived whole."""
