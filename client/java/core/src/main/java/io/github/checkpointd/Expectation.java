package io.github.checkpointd;

import io.github.checkpointd.internal.graphs.Configs;
import java.util.Optional;

/**
 * What {@code expect} puts into a config.
 *
 * @param checkpointId a String that only this config and its copies hold
 * @param revision empty if the caller gave none
 */
record Expectation(String checkpointId, String revision) {
  private static final String CHECKPOINT = "checkpointd.expect";
  private static final String REVISION = "checkpointd.expect.revision";

  /** A copy of an expecting config keeps the entries, also when it names another checkpoint. */
  static <C> Optional<Expectation> carriedBy(Configs<C> configs, C config) {
    String revision = (String) configs.metadataOf(config, REVISION).orElse("");
    return configs.metadataOf(config, CHECKPOINT).map(id -> new Expectation((String) id, revision));
  }

  static <C> C add(Configs<C> configs, C shown, String revision) {
    String id =
        configs
            .checkpointIdOf(shown)
            .orElseThrow(
                () ->
                    new InvalidArgumentException(
                        "expect needs a checkpoint id. Pass graph.getState(config).config()."));
    return configs.withMetadata(
        configs.withMetadata(shown, CHECKPOINT, new String(id)), REVISION, revision);
  }

  void require(String latestId, long latestRevision, String headId) {
    if (!latestId.equals(checkpointId)
        || !(revision.isEmpty() || revision.equals(Long.toString(latestRevision)))) {
      throw new ConflictException(
          "The thread changed after checkpoint %s was shown, and is now at revision %d. No node has run. Show the latest state and ask again."
              .formatted(checkpointId, latestRevision),
          latestRevision,
          headId,
          false);
    }
  }
}
