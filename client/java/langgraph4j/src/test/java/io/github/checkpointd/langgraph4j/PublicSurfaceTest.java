package io.github.checkpointd.langgraph4j;

import io.github.checkpointd.testing.PublicSurface;

class PublicSurfaceTest extends PublicSurface {}
