/** Calls to the server: the channel, retries, and values sent once. Not part of the public API. */
package io.github.checkpointd.internal.wire;
