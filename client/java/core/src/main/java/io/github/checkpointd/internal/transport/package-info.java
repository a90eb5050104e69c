/**
 * The gRPC channel, its retries and the meaning of its statuses. This is not part of the public
 * API.
 */
package io.github.checkpointd.internal.transport;
