"""gRPC: validation, errors as statuses, health and reflection."""
