"""Transactions on one thread: conditional commits, their retries, and the cache that saves them a read."""
