"""Errors whose text is written by us, and so may be shown to a customer or logged.

Any other exception may quote a prompt: record its type, never its message.
"""


class WorkerError(Exception):
    """A failure that trying again will not mend."""


class ArtifactError(WorkerError):
    """An artifact is missing, corrupt, or made for another model."""


class ModelError(WorkerError):
    """A base model cannot be found or used."""


class RenderError(WorkerError):
    """A conversation does not fit the model's chat template."""
