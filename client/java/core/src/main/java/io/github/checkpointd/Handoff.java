package io.github.checkpointd;

import io.github.checkpointd.internal.encoding.Originals;
import io.github.checkpointd.internal.session.Session;
import io.github.checkpointd.internal.session.Session.Stored;
import io.github.checkpointd.v1.Checkpoint;
import io.github.checkpointd.v1.ListRequest;
import java.util.Collection;
import java.util.List;

/**
 * Refuses the checkpoints of LangGraph that a JVM runtime cannot continue. A JVM runtime runs one
 * node at a time, and needs the whole state.
 */
final class Handoff {
  private static final String SENDS = "__pregel_tasks";
  private static final String BRANCH = "branch:";
  private static final String JOIN = "join:";

  private Handoff() {}

  /** Throws if a part of the state is in delta channels, which only LangGraph can rebuild. */
  static void requireWholeState(Checkpoint checkpoint) {
    if (checkpoint.getDeltaKeysCount() > 0) {
      throw refusal(
          checkpoint, "the keys " + checkpoint.getDeltaKeysList() + " are delta channels");
    }
  }

  /** Throws if running the next node would skip work or repeat it. */
  static void requireOneNextNode(Session store, String threadId, Stored stored) {
    Checkpoint checkpoint = stored.checkpoint();
    if (checkpoint.getNextList().contains(GraphSaver.ENTRY)) {
      throw refusal(checkpoint, "its input is not applied to the state yet");
    }
    checkpoint
        .getRuntimeValuesMap()
        .forEach(
            (key, value) -> {
              if (key.equals(SENDS) || key.startsWith(JOIN) || key.startsWith(BRANCH)) {
                requireIdle(checkpoint, key, Originals.outline(stored.values().tree(value)));
              }
            });
    if (checkpoint.getNextCount() > 1) {
      throw refusal(checkpoint, "it has several next nodes, " + checkpoint.getNextList());
    }
    // A replay of an older checkpoint runs its tasks again in any runtime.
    if (!checkpoint.getRuntime().startsWith("langgraph-")
        || !checkpoint.getId().equals(stored.headId())) {
      requireNoWrites(checkpoint, true);
      return;
    }
    requireNoWrites(checkpoint, false);
    if (ownsSubgraph(store, threadId, checkpoint)) {
      throw refusal(checkpoint, "it stopped inside a subgraph");
    }
  }

  /** A subgraph's saves can overtake their owner's, but not those of an earlier run. */
  private static boolean ownsSubgraph(Session store, String threadId, Checkpoint head) {
    var request = ListRequest.newBuilder().setThreadId(threadId).setOmitState(true).build();
    boolean pastHead = false;
    for (var history = store.list(request).iterator(); history.hasNext(); ) {
      Checkpoint other = history.next().checkpoint();
      if (!other.getRestored() && other.getOwner().getCheckpointId().equals(head.getId())) {
        return true;
      }
      if (pastHead && !other.getRunId().equals(head.getRunId())) {
        break;
      }
      pastHead |= other.getId().equals(head.getId());
    }
    return false;
  }

  private static void requireNoWrites(Checkpoint checkpoint, boolean onlyAmendments) {
    if (checkpoint.getWritesList().stream()
        .flatMap(task -> task.getWritesList().stream())
        .anyMatch(write -> onlyAmendments ? write.getAmends() : write.getIndex() >= 0)) {
      throw refusal(checkpoint, "it has finished writes that are not applied to the state yet");
    }
  }

  private static void requireIdle(Checkpoint checkpoint, String channel, Object value) {
    // The channel of a deferred node is [value, whether the rest of the graph is done].
    boolean deferred =
        value instanceof List<?> pair && pair.size() == 2 && pair.get(1) instanceof Boolean;
    Object content = deferred ? ((List<?>) value).get(0) : value;
    int size = content instanceof Collection<?> items ? items.size() : 0;
    if (channel.equals(SENDS) && size > 0) {
      throw refusal(checkpoint, "it has pending Sends");
    }
    if (channel.startsWith(JOIN) && size > 0 && size < channel.split("\\+").length) {
      throw refusal(checkpoint, "the join " + channel + " still waits for a node");
    }
    if (deferred
        && ((List<?>) value).get(1).equals(false)
        && (size > 0 || channel.startsWith(BRANCH))) {
      throw refusal(checkpoint, "a deferred node waits at " + channel);
    }
  }

  private static HandoffException refusal(Checkpoint checkpoint, String why) {
    return new HandoffException(
        "A JVM runtime cannot continue checkpoint %s, because %s. Continue it in the runtime that wrote it (%s)."
            .formatted(checkpoint.getId(), why, checkpoint.getRuntime()));
  }
}
