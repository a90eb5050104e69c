package io.github.checkpointd.langgraph4j;

import org.bsc.langgraph4j.RunnableConfig;
import io.github.checkpointd.testing.ProcessContract;

class ProcessTest extends ProcessContract<RunnableConfig> { ProcessTest() { super(new LangGraph4jGraphs()); } }
