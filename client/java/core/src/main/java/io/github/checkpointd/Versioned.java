package io.github.checkpointd;

/** What was read, and the revision to expect when it is written back. */
public record Versioned<T>(T value, long revision) {}
