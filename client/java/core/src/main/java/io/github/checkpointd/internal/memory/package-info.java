/** Long-term memory, for the stores of the runtimes. */
package io.github.checkpointd.internal.memory;
