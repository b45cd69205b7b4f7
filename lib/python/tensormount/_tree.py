"""The files and folders that a mount would show, with no mount."""

import os
from collections.abc import Sequence
from ctypes import POINTER, byref
from typing import Any, NamedTuple

import numpy as np

from tensormount import _native
from tensormount._source import Read, Source


class Entry(NamedTuple):
    path: str
    is_directory: bool
    size: int


class Tree:
    """A path that it lacks gives None. Every exception is a failure to read the source."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def find(self, path: str) -> Entry | None:
        found = self._find(path)
        return entry_of(found) if found else None

    def children(self, directory: Entry) -> Sequence[Entry]:
        model, parent, entries = self.source.model(), self._find(directory.path), list[Entry]()
        child = POINTER(_native.Entry)()

        def work(_: object) -> None:
            _native.entry_at(model, parent, 0, byref(child))
            while child:
                entries.append(entry_of(child))
                _native.entry_at(model, parent, len(entries), byref(child))

        _native.interruptibly(work)
        return entries

    def read(self, file: Entry, start: int = 0, end: int | None = None) -> bytes:
        """What slicing its bytes would give."""
        start, end, _ = slice(start, end).indices(file.size)
        array = np.empty(max(end - start, 0), np.uint8)
        self.source.read([Read(_native.ENTRY, self._find(file.path)[0].index, file.size, array, [start])])
        return array.tobytes()

    def _find(self, path: str) -> Any:
        found = POINTER(_native.Entry)()
        if "\0" not in path:
            _native.find_entry(self.source.model(), os.fsencode(path), byref(found))
        return found


def entry_of(pointer: Any) -> Entry:
    return Entry(_native.text_of(pointer[0].path), bool(pointer[0].is_directory), pointer[0].size)
