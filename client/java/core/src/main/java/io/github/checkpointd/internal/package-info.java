/** Nothing in this package or below it is part of the public API. */
package io.github.checkpointd.internal;
