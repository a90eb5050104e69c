/**
 * The portable encoding of docs/encoding.md. Not part of the public API.
 *
 * <p>Values pass through a <em>tree</em> between objects and bytes. A tree is made of null,
 * Boolean, Integer, Long, BigInteger, Float, Double, String, ByteString, List, Map and {@link
 * io.github.checkpointd.internal.encoding.Ext}. It is never changed, and equals compares its
 * content.
 */
package io.github.checkpointd.internal.encoding;
