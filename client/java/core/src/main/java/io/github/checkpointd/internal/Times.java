package io.github.checkpointd.internal;

import com.google.protobuf.Timestamp;
import io.github.checkpointd.InvalidArgumentException;
import java.time.Duration;
import java.time.Instant;

/** Protobuf's times and Java's. */
public final class Times {
  private Times() {}

  public static Instant instant(Timestamp time) {
    return Instant.ofEpochSecond(time.getSeconds(), time.getNanos());
  }

  public static com.google.protobuf.Duration toProto(Duration time) {
    if (time.isNegative()) {
      throw new InvalidArgumentException("A duration cannot be negative.");
    }
    return com.google.protobuf.Duration.newBuilder()
        .setSeconds(time.getSeconds())
        .setNanos(time.getNano())
        .build();
  }
}
