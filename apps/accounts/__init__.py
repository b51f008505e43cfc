"""Organisations, members, API keys, quotas and the audit log."""
