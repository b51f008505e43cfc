"""The inference worker: an HTTP server in front of one of two engines."""
