"""Calls to the server. No other package of the client imports gRPC."""
