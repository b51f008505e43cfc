"""The chat gateway, with the limits and usage of each key."""
