"""What the web tier and the workers agree on. Nothing here imports torch."""
