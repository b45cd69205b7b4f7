"""A file of a pack or folder."""

import io
import os
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from tensormount import _native
from tensormount._source import Read, Source


@dataclass(frozen=True, eq=False)
class File:
    path: str
    size: int
    _version: bytes = field(repr=False)
    _source: Source = field(repr=False)

    def open(self) -> BinaryIO:
        """Opens the file as a seekable binary stream."""
        return io.BufferedReader(Reader(self))

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)


class Reader(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self.name, self._file, self._position = file.path, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError(f"{self.name}: cannot seek before the start")
        self._position = position
        return position

    def readall(self) -> bytes:
        buffer = bytearray(max(0, self._file.size - self._position))
        self.readinto(buffer)
        return bytes(buffer)

    def readinto(self, buffer: Any) -> int:
        # An interrupted read may keep writing for a moment, so read into a private array and not the caller's buffer.
        array = np.empty(max(0, min(memoryview(buffer).nbytes, self._file.size - self._position)), np.uint8)
        source = self._file._source
        index = source.find_file(self._file.path, self._file._version)
        source.read([Read(_native.FILE, index, self._file.size, array, [self._position])])
        memoryview(buffer).cast("B")[: len(array)] = array.data
        self._position += len(array)
        return len(array)
