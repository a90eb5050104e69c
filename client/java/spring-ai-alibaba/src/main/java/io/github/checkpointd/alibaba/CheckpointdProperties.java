package io.github.checkpointd.alibaba;

import io.github.checkpointd.MessageLibrary;
import io.github.checkpointd.OnConflict;
import java.time.Duration;
import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/** The settings of a client and of a saver. Null leaves a default as it is. */
@ConfigurationProperties("checkpointd")
record CheckpointdProperties(
    String address,
    String token,
    String tlsCa,
    String tlsCert,
    String tlsKey,
    Duration timeout,
    Long cacheBytes,
    @DefaultValue List<String> allowTypes,
    MessageLibrary messages,
    OnConflict onConflict,
    Duration ttl,
    Integer keepLast,
    Boolean clearOnFinish,
    @DefaultValue List<String> fixedLabels,
    Boolean branchById) {

  @Override
  public String toString() {
    return "CheckpointdProperties[address=" + address + "]";
  }
}
