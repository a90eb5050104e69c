package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.cloud.ai.graph.StateGraph;
import org.junit.jupiter.api.Test;

class MilestoneSaverTest extends AlibabaSaverTest {
  @Test
  void theseTestsRunOnTheMilestone() {
    assertThat(StateGraph.class.getProtectionDomain().getCodeSource().getLocation().getPath())
        .contains("1.1.0.0-M4");
  }
}
