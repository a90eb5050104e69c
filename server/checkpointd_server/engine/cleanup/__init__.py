"""Removes checkpoints and frees values, in pieces between which the thread's writers go on."""
