package io.github.checkpointd.internal.graphs;

import java.util.Map;

/** A checkpoint as a JVM runtime sees it. */
public record GraphCheckpoint(String id, Map<String, Object> state, String node, String next) {}
