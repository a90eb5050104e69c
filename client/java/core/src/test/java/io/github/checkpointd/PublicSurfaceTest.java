package io.github.checkpointd;

import io.github.checkpointd.testing.PublicSurface;

class PublicSurfaceTest extends PublicSurface {}
