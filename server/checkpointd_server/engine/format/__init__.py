"""All that is frozen on disk. A change here must keep what earlier releases stored readable."""
