"""gRPC: the handlers, statuses, health and TLS. No package below this one imports gRPC."""
