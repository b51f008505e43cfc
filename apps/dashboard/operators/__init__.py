"""The operators' admin. It registers no model that holds a prompt, a report or a sample."""
