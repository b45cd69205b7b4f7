"""Reads the files and folders that a mount would show, without mounting anything."""

import os
from collections.abc import Sequence
from ctypes import POINTER, byref
from typing import Any, NamedTuple

import numpy as np

from tensormount import _native
from tensormount._source import Read, Source


class Entry(NamedTuple):
    """A file or directory of a Tree. It is valid only in the process that found it."""

    path: str
    is_directory: bool
    size: int
    handle: Any


def entry_of(pointer: Any) -> Entry:
    found = pointer[0]
    return Entry(_native.text_of(found.path), bool(found.is_directory), found.size, found)


class Tree:
    """The files that a mount of `source` would show.

    `find` returns None for a missing path, so an exception always means that the source could not be read.
    """

    def __init__(self, source: Source) -> None:
        self.source = source

    def find(self, path: str) -> Entry | None:
        found = POINTER(_native.Entry)()
        if "\0" not in path:
            _native.find_entry(self.source.model(), os.fsencode(path), byref(found))
        return entry_of(found) if found else None

    def configuration(self) -> Entry:
        """The directory that has the model's config.json and tokenizer."""
        model, found = self.source.model(), POINTER(_native.Entry)()
        _native.interruptibly(lambda _: _native.find_configuration(model, byref(found)))
        return entry_of(found)

    def children(self, directory: Entry) -> Sequence[Entry]:
        model, entries, child = self.source.model(), list[Entry](), POINTER(_native.Entry)()

        def work(_: object) -> None:
            _native.entry_at(model, byref(directory.handle), 0, byref(child))
            while child:
                entries.append(entry_of(child))
                _native.entry_at(model, byref(directory.handle), len(entries), byref(child))

        _native.interruptibly(work)
        return entries

    def read(self, file: Entry, start: int = 0, end: int | None = None) -> bytes:
        """Returns the file's bytes from `start` to `end`, which work as in a slice."""
        start, end, _ = slice(start, end).indices(file.size)
        array = np.empty(max(end - start, 0), np.uint8)
        self.source.read([Read(_native.ENTRY, file.handle.index, file.size, array, [start])])
        return array.tobytes()
