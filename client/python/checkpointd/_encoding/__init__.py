"""The portable encoding of docs/encoding.md."""
