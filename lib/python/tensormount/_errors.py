"""One exception class for each kind of error. Where a built-in exception fits, the class derives from that too."""

import os
import sys
import warnings


class Error(Exception):
    """The base of tensormount's errors. Its message reads "file: cause; remedy"."""


class AbsentError(Error, FileNotFoundError):
    """The thing asked for certainly does not exist."""


class RefusedError(Error, PermissionError):
    """Access is denied, or the operation is not allowed. The target may or may not exist."""


class TemporaryError(Error, OSError):
    """The server is busy, the file has changed, or the system is short of a resource."""


class DamagedError(Error):
    """The bytes are wrong, cut short, or on a bad sector."""


class UnsupportedError(Error):
    """The file may be valid, but tensormount does not handle it, or it exceeds a limit."""


class UsageError(Error, ValueError):
    """The request is invalid, such as a bad argument or option."""


class ModelWarning(UserWarning):
    """Something was skipped or left out, or a read recovered from damage."""


# The order must match the C API's enum tensormount_error_kind.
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
    """Issues a ModelWarning, attributed to the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ModelWarning, stacklevel=level)
