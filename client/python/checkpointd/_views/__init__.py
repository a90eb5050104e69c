"""Stored threads as people want to see them. Nothing here needs a graph runtime or prints."""
