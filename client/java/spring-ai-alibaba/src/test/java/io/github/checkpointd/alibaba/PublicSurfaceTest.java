package io.github.checkpointd.alibaba;

import io.github.checkpointd.testing.PublicSurface;

class PublicSurfaceTest extends PublicSurface {}
