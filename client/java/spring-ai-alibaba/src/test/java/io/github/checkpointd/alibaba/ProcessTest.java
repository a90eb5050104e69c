package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.RunnableConfig;
import io.github.checkpointd.testing.ProcessContract;

class ProcessTest extends ProcessContract<RunnableConfig> {
  ProcessTest() {
    super(new AlibabaGraphs());
  }
}
