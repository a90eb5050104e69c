/** What passes between GraphSaver and the module of a runtime. Not part of the public API. */
package io.github.checkpointd.internal.graphs;
