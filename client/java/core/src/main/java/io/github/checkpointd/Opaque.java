package io.github.checkpointd;

import java.io.Serializable;
import java.util.Arrays;

/**
 * A stored value that Java cannot read. Leave it in the state, and its owner gets it back.
 *
 * @param code its extension in docs/encoding.md
 */
public record Opaque(int code, byte[] payload) implements Serializable {
  @Override
  public boolean equals(Object other) {
    return other instanceof Opaque that
        && code == that.code
        && Arrays.equals(payload, that.payload);
  }

  @Override
  public int hashCode() {
    return 31 * code + Arrays.hashCode(payload);
  }

  @Override
  public String toString() {
    return "Opaque[code=%d, %d bytes]".formatted(code, payload.length);
  }
}
