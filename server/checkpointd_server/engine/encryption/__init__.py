"""Encryption at rest. It lies between the engine and a store, so neither knows of it."""
