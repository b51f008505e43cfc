"""The Django applications of the web tier."""
