"""One file for each RPC or family of RPCs, with its validation, its rules and what the audit log says of it."""
