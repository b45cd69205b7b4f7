"""One class for each kind of error. Each is also the built-in exception that callers already catch for it."""

import os
import sys
import warnings


class Error(Exception):
    """Reads "file: cause; remedy"."""


class AbsentError(Error, FileNotFoundError):
    """It is certainly not there."""


class RefusedError(Error, PermissionError):
    """It may be there, but we are not allowed."""


class TemporaryError(Error, OSError):
    """The server is busy, the file has changed, or the system is short of something."""


class DamagedError(Error):
    """The bytes are wrong, cut short, or on a bad sector."""


class UnsupportedError(Error):
    """It may be sound, but is not something that we handle, or is past a limit."""


class UsageError(Error, ValueError):
    """What was asked makes no sense."""


class ModelWarning(UserWarning):
    """Something was skipped, left out or healed."""


# In the order of tensormount_error_kind.
BY_KIND: dict[str, type[Exception]] = {
    "absent": AbsentError,
    "refused": RefusedError,
    "temporary": TemporaryError,
    "damaged": DamagedError,
    "unsupported": UnsupportedError,
    "usage": UsageError,
    "stopped": Error,
    "out of memory": MemoryError,
    "other": Error,
}


def warn(message: str) -> None:
    """Attributes it to the caller's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ModelWarning, stacklevel=level)
