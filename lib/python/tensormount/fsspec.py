"""A read-only fsspec filesystem with the files that a mount would show. Its URLs are tensormount://PATH::SOURCE."""

import errno
import functools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from tensormount._errors import Error, RefusedError, UnsupportedError, UsageError
from tensormount._options import Location, lists_of, source_of
from tensormount._source import Source
from tensormount._tree import Entry, Tree


def address_of(target: Location, protocol: str | None, storage_options: Mapping[str, object]) -> str:
    """Rebuilds the model's path or URL, from which fsspec has removed a scheme such as s3://.

    tensormount reads the model itself, instead of through fsspec, so that it can detect changes to the files.
    """
    if storage_options:
        raise UsageError(
            f"{protocol}: its options ({', '.join(storage_options)}) cannot be passed on; "
            "set the environment instead, such as AWS_ENDPOINT_URL, AWS_PROFILE or HF_TOKEN"
        )
    if protocol in (None, "file", "local", "http", "https"):
        return source_of(target)
    if protocol in ("s3", "s3a", "hf"):
        return f"{protocol.removesuffix('a')}://{os.fsdecode(target)}"
    raise UnsupportedError(f"{protocol}: a model cannot be read through it; use a path, or an http, s3 or hf address")


@contextmanager
def failures_stay_failures() -> Iterator[None]:
    """Re-raises any OSError as a tensormount.Error that is not an OSError.

    fsspec and Zarr take an OSError to mean that a file is missing, and Zarr would then silently return zeros.
    """
    try:
        yield
    except OSError as failure:
        raise Error(str(failure)) from failure


def details_of(entry: Entry) -> dict[str, Any]:
    return {"name": entry.path, "size": entry.size, "type": "directory" if entry.is_directory else "file"}


@functools.lru_cache(maxsize=4)
def shared_source(*arguments: Any) -> Source:
    """Returns a cached Source, so that a worker process does not reopen the model for every task.

    Each task, as in Dask, unpickles its own copy of the filesystem.
    """
    return Source(*arguments)


def unpickle(arguments: tuple[Any, ...]) -> "TensormountFileSystem":
    has_version = arguments[2] is not None and not any("collection" in one for one in arguments[1])
    return TensormountFileSystem(shared_source(*arguments) if has_version else Source(*arguments))


class TensormountFileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = "tensormount"
    cachable = False  # fsspec must not reuse instances, since the source may have been replaced.

    def __init__(
        self,
        fo: Location | Source,
        target_protocol: str | None = None,
        target_options: Mapping[str, object] | None = None,
        options: Mapping[str, object] | str | None = None,
        asynchronous: bool = False,
    ) -> None:
        """`fo` is the model's path or URL, and `options` holds the tensormount command's -o options.

        `asynchronous` is ignored. It is accepted because Zarr passes it.
        """
        super().__init__()
        if isinstance(fo, Source):
            self._tree = Tree(fo)
            return
        self._tree = Tree(
            Source(address_of(fo, target_protocol, target_options or {}), lists_of(options), as_tree=True)
        )
        self._tree.source.model()

    def __reduce__(self) -> tuple[object, ...]:
        return unpickle, (self._tree.source.arguments,)

    def __dask_tokenize__(self) -> object:
        return self._tree.source.arguments

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensormountFileSystem) and self.__dask_tokenize__() == other.__dask_tokenize__()

    def __hash__(self) -> int:
        return hash(self._tree.source.arguments)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, str) and path.startswith(f"{cls.protocol}://"):
            path = path.partition("::")[0]  # PyTorch Lightning passes the whole URL, including "::SOURCE".
        stripped = super()._strip_protocol(path)
        return stripped.lstrip("/") if isinstance(stripped, str) else stripped

    def info(self, path: str, **_: object) -> dict[str, Any]:
        return details_of(self._require(path))

    def ls(self, path: str, detail: bool = True, **_: object) -> list[Any]:
        entry = self._require(path)
        with failures_stay_failures():
            entries = self._tree.children(entry) if entry.is_directory else [entry]
        return [details_of(one) if detail else one.path for one in entries]

    # Overridden because fsspec's default methods return False after any failure.
    def exists(self, path: str, **_: object) -> bool:
        return self._find(path) is not None

    def isfile(self, path: str) -> bool:
        entry = self._find(path)
        return entry is not None and not entry.is_directory

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: object) -> bytes:
        entry = self._require_file(path)
        with failures_stay_failures():
            return self._tree.read(entry, start or 0, end)

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **options: Any) -> "TreeFile":
        if mode != "rb":
            self._refuse_change()
        size = self._require_file(path).size
        return TreeFile(self, path, block_size=block_size, size=size, cache_type=options.get("cache_type", "readahead"))

    def _refuse_change(self, *_: object, **__: object) -> NoReturn:
        raise RefusedError(f"{self._tree.source.name}: its tree is read-only; write somewhere else")

    mkdir = makedirs = rmdir = rm = rm_file = cp_file = mv = pipe_file = put_file = touch = _refuse_change

    def _find(self, path: str) -> Entry | None:
        with failures_stay_failures():
            return self._tree.find(self._strip_protocol(path))

    def _require(self, path: str) -> Entry:
        entry = self._find(path)
        if entry is None:
            raise FileNotFoundError(errno.ENOENT, f"The tree of {self._tree.source.name} has no such path", path)
        return entry

    def _require_file(self, path: str) -> Entry:
        entry = self._require(path)
        if entry.is_directory:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        return entry


class TreeFile(AbstractBufferedFile):  # type: ignore[misc]
    # How far to read beyond a request. It is small because decoded chunks are cached anyway.
    DEFAULT_BLOCK_SIZE = 1 << 16

    def _fetch_range(self, start: int, end: int) -> bytes:
        return bytes(self.fs.cat_file(self.path, start, end))
