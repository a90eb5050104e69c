package io.github.checkpointd.alibaba;

class MilestoneStoreTest extends StoreTest {}
