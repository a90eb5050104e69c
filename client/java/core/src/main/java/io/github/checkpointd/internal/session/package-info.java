/**
 * What a client or a saver needs above the transport: reads and writes that send each value once.
 * This is not part of the public API.
 */
package io.github.checkpointd.internal.session;
