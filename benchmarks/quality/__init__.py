"""How well vectors follow their prompts and how little they leak, on local models."""
