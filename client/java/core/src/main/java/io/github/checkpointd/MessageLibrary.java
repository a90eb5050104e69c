package io.github.checkpointd;

/** Whose classes the chat messages of other runtimes are read as. */
public enum MessageLibrary {
  SPRING_AI,
  LANGCHAIN4J
}
