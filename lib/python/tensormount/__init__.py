"""Reads any model, checked and lazily, with no FUSE and no second copy. See docs/library.md."""

from tensormount._commands import diff, mount, pack, verify
from tensormount._errors import (
    AbsentError,
    DamagedError,
    Error,
    ModelWarning,
    RefusedError,
    TemporaryError,
    UnsupportedError,
    UsageError,
)
from tensormount._file import File
from tensormount._model import Model, Skipped, open
from tensormount._native import VERSION as __version__
from tensormount._results import Damage, Differences, Packed, TensorDifference, Verification
from tensormount._safetensors import load_file, safe_open
from tensormount._tensor import Tensor

SafetensorError = Error

__all__ = [
    "AbsentError",
    "Damage",
    "DamagedError",
    "Differences",
    "Error",
    "File",
    "Model",
    "ModelWarning",
    "Packed",
    "RefusedError",
    "SafetensorError",
    "Skipped",
    "TemporaryError",
    "Tensor",
    "TensorDifference",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "__version__",
    "diff",
    "load_file",
    "mount",
    "open",
    "pack",
    "safe_open",
    "verify",
]
