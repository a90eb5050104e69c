package io.github.checkpointd.langgraph4j;

import io.github.checkpointd.testing.ProcessContract;
import org.bsc.langgraph4j.RunnableConfig;

class ProcessTest extends ProcessContract<RunnableConfig> {
  ProcessTest() {
    super(new LangGraph4jGraphs());
  }
}
