"""The reference engine: continuous batching over any transformers decoder."""
