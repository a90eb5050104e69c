package io.github.checkpointd.internal.transport;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.checkpointd.OutcomeUnknownException;
import io.grpc.Status;
import java.time.Duration;
import java.time.Instant;
import org.junit.jupiter.api.Test;

class ConnectionTest {
  private Instant now = Instant.now();
  private int attempts;

  /** The first attempt ends long after its deadline, and by then the wall clock has moved on. */
  private String writeFrozenFor(Duration freeze) {
    var unused = new Endpoint("127.0.0.1:1", null, null, null);
    try (var connection = new Connection(unused, null, Duration.ofMillis(500), () -> now)) {
      return connection.write(
          stub -> {
            if (++attempts > 1) {
              return "stored";
            }
            Connection.sleep(800);
            now = now.plus(freeze);
            throw Status.UNAVAILABLE.asRuntimeException();
          });
    }
  }

  @Test
  void aWriteIsSentAgainAfterAFreezeOfNineMinutes() {
    assertThat(writeFrozenFor(Duration.ofMinutes(9))).isEqualTo("stored");
  }

  @Test
  void aWriteIsNotSentAgainOnceTheServerMayHaveForgottenIt() {
    assertThatExceptionOfType(OutcomeUnknownException.class)
        .isThrownBy(() -> writeFrozenFor(Duration.ofMinutes(11)));
    assertThat(attempts).isOne();
  }
}
