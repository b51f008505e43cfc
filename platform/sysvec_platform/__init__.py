"""Settings, entry points and the `sysvec-server` command."""
