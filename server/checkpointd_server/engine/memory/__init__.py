"""The rules that the calls of long-term memory share."""
