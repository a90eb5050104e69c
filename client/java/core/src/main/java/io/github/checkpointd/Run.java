package io.github.checkpointd;

import com.google.common.collect.Sets;
import io.github.checkpointd.internal.encoding.Originals;
import io.github.checkpointd.internal.graphs.Outline;
import io.github.checkpointd.v1.Owner;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** One invocation of one graph. Its steps come one after another, on any Java thread. */
final class Run {
  /** The thread id as the runtime knows it. */
  final String name;

  final Place place;
  final Writer writer;

  /** Null for a root graph. */
  final Owner owner;

  /** The run whose node this one is. It is null unless that run has called it. */
  final Run parent;

  final Map<String, Originals> originals = new HashMap<>();

  /** The very String objects that it was handed as the keys of its state. */
  final Set<String> keys = Sets.newIdentityHashSet();

  volatile String checkpointId = "";
  volatile long step = -1;

  /** The node that its next checkpoint should come from. */
  volatile String node;

  /** The described graphs that it may be a run of. It is null until it has been narrowed. */
  volatile List<Outline> outlines;

  volatile boolean hasStoredGraph;

  /** Whether an undo or a restore made the checkpoint that it stands at. */
  volatile boolean isRestored;

  /** Whether it has resumed a checkpoint whose interrupt may still be open. */
  volatile boolean owesClose;

  volatile boolean hasStepped;
  volatile long activeAt;
  private volatile long javaThread;

  Run(String name, Place place, Writer writer, Owner owner, Run parent) {
    this.name = name;
    this.place = place;
    this.writer = writer;
    this.owner = owner;
    this.parent = parent;
  }

  Run root() {
    return parent == null ? this : parent.root();
  }

  void awaits(String next) {
    // The name that the runtime holds may stand for this run, which must not keep it alive.
    node = new String(next);
    activeAt = System.nanoTime();
    javaThread = Thread.currentThread().getId();
  }

  /** How sure it is, from the identity of its Strings, that a save is this run's. */
  int likeness(String savedName, Set<String> savedKeys) {
    return (savedKeys.stream().anyMatch(keys::contains) ? 2 : 0) + (savedName == name ? 1 : 0);
  }

  boolean wasLastHere() {
    return javaThread == Thread.currentThread().getId();
  }
}
