"""Loads and saves models. See docs/library.md.

Tensors are read on demand and their checksums are verified. This needs no FUSE and no second copy of the model.
"""

from tensormount._commands import convert, diff, extract, info, pack, restore, shrink, stats, verify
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
from tensormount._mount import mount
from tensormount._native import VERSION as __version__
from tensormount._pretrained import from_pretrained
from tensormount._results import (
    Converted,
    Damage,
    Differences,
    Extracted,
    Info,
    Packed,
    Restored,
    Shrunk,
    Statistics,
    TensorDifference,
    TensorStatistics,
    Verification,
)
from tensormount._safetensors import load_file, safe_open
from tensormount._save import save_file
from tensormount._tensor import Tensor

SafetensorError = Error

__all__ = [
    "AbsentError",
    "Converted",
    "Damage",
    "DamagedError",
    "Differences",
    "Error",
    "Extracted",
    "File",
    "Info",
    "Model",
    "ModelWarning",
    "Packed",
    "RefusedError",
    "Restored",
    "SafetensorError",
    "Shrunk",
    "Skipped",
    "Statistics",
    "TemporaryError",
    "Tensor",
    "TensorDifference",
    "TensorStatistics",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "__version__",
    "convert",
    "diff",
    "extract",
    "from_pretrained",
    "info",
    "load_file",
    "mount",
    "open",
    "pack",
    "restore",
    "safe_open",
    "save_file",
    "shrink",
    "stats",
    "verify",
]
