"""Each view parses a request, calls a service and renders."""
