"""Turning a system prompt into an artifact."""
