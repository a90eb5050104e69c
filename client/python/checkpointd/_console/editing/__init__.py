"""Editing values in a form, and forking with the edits."""
