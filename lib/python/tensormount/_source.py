"""A handle on an open model that survives forking and pickling, and detects whether the model's files have changed."""

import os
import re
from collections.abc import Sequence
from ctypes import POINTER, byref, sizeof
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tensormount import _native
from tensormount._errors import TemporaryError, warn

Array = npt.NDArray[Any]
# tensormount_range as a NumPy record, with pointers as integers, so that many ranges can be built at once.
RANGE = np.dtype([(name, f"u{sizeof(kind)}") for name, kind in _native.Range._fields_], align=True)
QUICK_BYTES = 1 << 20


@dataclass
class Read:
    """A request to fill the array `into`, which is split into one equal part for each of `offsets`.

    Each part is read from its offset: as contiguous bytes, or with the strides in `grid` if that is set.
    """

    subject: int
    index: int
    whole_bytes: int  # The size of the whole tensor or file.
    into: Array
    offsets: Sequence[int] | Array = (0,)
    grid: Array | None = None  # Two rows: the element count and the byte stride of each axis.


def ranges_of(reads: Sequence[Read]) -> Array:
    rows = []
    for read in reads:
        rank, counts = (0, 0) if read.grid is None else (read.grid.shape[1], read.grid.ctypes.data)
        each, start = read.into.nbytes // len(read.offsets), read.into.ctypes.data
        size = read.into.itemsize if rank else each
        rows += [
            (read.subject, read.index, offset, size, start + number * each, rank, counts, counts + 8 * rank)
            for number, offset in enumerate(read.offsets)
        ]
    return np.array(rows, RANGE)


class Listed(NamedTuple):
    place: int
    size: int
    version: bytes


@dataclass
class Opened:
    process: int
    model: _native.Model
    files: dict[str, Listed] | None = None


class Source:
    """An open model. After a fork or unpickling, it reopens on first use, and raises if its files have changed."""

    def __init__(
        self, location: str, options: tuple[str, ...], version: str | None = None, as_tree: bool = False
    ) -> None:
        """With `as_tree`, `location` may be anything that can be mounted, even if it holds no model."""
        self._location, self._options, self._version, self._as_tree = location, options, version, as_tree
        self._opened: Opened | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return Source, self.arguments

    @property
    def arguments(self) -> tuple[str, tuple[str, ...], str | None, bool]:
        """The constructor arguments that open the same version again."""
        return self._location, self._options, self._version, self._as_tree

    @property
    def name(self) -> str:
        """The location for messages, without any credentials or query in a URL."""
        return re.sub(r"^(https?://)(?:[^/]*@)?([^?#]*).*", r"\1\2", self._location, flags=re.DOTALL)

    def model(self) -> _native.Model:
        return self._here().model

    def files(self) -> dict[str, Listed]:
        """The files by path. Each process lists them itself, since a folder may have gained or lost files meanwhile."""
        opened = self._here()
        if opened.files is None:
            file, files = POINTER(_native.File)(), dict[str, Listed]()
            _native.interruptibly(lambda _: _native.file_at(opened.model, 0, byref(file)))
            while file:
                files[_native.text_of(file[0].path)] = Listed(len(files), file[0].size, file[0].version)
                _native.file_at(opened.model, len(files), byref(file))
            opened.files = files
        return opened.files

    def find_file(self, path: str, version: bytes) -> int:
        listed = self.files().get(path)
        if listed is None or listed.version != version:
            raise TemporaryError(f"{self.name}: {path!r} has changed since it was listed; open the model again")
        return listed.place

    def _here(self) -> Opened:
        if self._opened is None or self._opened.process != os.getpid():
            self._opened = Opened(os.getpid(), self._open())
        return self._opened

    def _open(self) -> _native.Model:
        model, location = _native.Model(), os.fsencode(self._location)
        options, open_it = _native.strings_of(self._options), _native.open_tree if self._as_tree else _native.open_model
        _native.interruptibly(lambda stop: open_it(location, options, stop, byref(model)))
        version = _native.describe(model)[0].version.decode()
        if self._version not in (None, version):
            raise TemporaryError(f"{self.name}: it may have changed since it was first opened; open it again")
        self._version = version
        self._pass_on_warnings(model)
        return model

    def read(self, reads: Sequence[Read]) -> None:
        reads = [read for read in reads if read.into.size]
        if not reads:
            return
        model = self.model()

        def work(stop: _native.Stop | None) -> None:
            ranges = ranges_of(reads)
            _native.read(model, ranges.ctypes.data, len(ranges), stop, RANGE.itemsize)

        if sum(read.whole_bytes for read in reads) <= QUICK_BYTES and not _native.describe(model)[0].is_remote:
            work(None)
        else:
            _native.interruptibly(work)
        self._pass_on_warnings(model)

    @staticmethod
    def _pass_on_warnings(model: _native.Model) -> None:
        while message := _native.take_warning(model):
            warn(message.decode())
