class SysVecError(Exception):
    """The base of every error that this package raises."""


class FileError(SysVecError, ValueError):
    """A prompt, questions or checks file cannot be read. The message names the cause."""
