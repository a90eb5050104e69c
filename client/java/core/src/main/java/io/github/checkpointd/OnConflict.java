package io.github.checkpointd;

/** What happens to a run whose thread was changed by another. */
public enum OnConflict {
  /** Its next save throws {@link ConflictException} and stores nothing. */
  ERROR,
  /** It becomes a branch of the history, and the last to save is the latest. */
  BRANCH
}
