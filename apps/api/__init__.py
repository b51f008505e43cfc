"""The REST API. A view parses, calls a service and renders."""
