"""Signed notifications of job and version events."""
