package io.github.checkpointd;

import io.github.checkpointd.internal.Times;
import io.github.checkpointd.internal.encoding.Codec;
import io.github.checkpointd.internal.session.Incoming;
import java.time.Instant;
import java.util.Optional;

/** This record is not public, so that a release can add a field. */
record InterruptRecord(String id, String node, Object value, Optional<Answer> answer)
    implements Interrupt {
  record Given(Object value, String by, Instant createdAt) implements Answer {}

  static Interrupt of(io.github.checkpointd.v1.Interrupt asked, Codec codec) {
    Answer answer = null;
    if (asked.hasAnswer()) {
      var given = asked.getAnswer();
      Object value = codec.fromTree(Incoming.whole(given.getValue()));
      answer = new Given(value, given.getBy(), Times.instant(given.getCreateTime()));
    }
    Object value = asked.hasValue() ? codec.fromTree(Incoming.whole(asked.getValue())) : null;
    return new InterruptRecord(asked.getId(), asked.getNode(), value, Optional.ofNullable(answer));
  }
}
