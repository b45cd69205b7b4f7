"""A lazy tensor, which reads only the part that is indexed."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np

from tensormount import _dlpack, _native
from tensormount._indexing import plan
from tensormount._source import Array, Read, Source

if TYPE_CHECKING:
    import torch

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind.lower()}{size}") for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"C{8 * size}": np.dtype(f"c{size}") for size in (8, 16)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}


@dataclass(frozen=True, eq=False, slots=True)
class Tensor:
    """A lazy tensor: indexing reads a new NumPy array. It keeps its model open, and pickles without its data."""

    name: str
    shape: tuple[int, ...]
    stored_type: str  # The type in the file, as `tensormount ls` prints it, such as "BF16" or "Q4_K".
    stored_bytes: int
    _source: Source = field(repr=False)
    _index: int = field(repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype that reads return. It is float32 if NumPy and ml_dtypes lack the stored type, such as Q4_K."""
        return DTYPES.get(self.stored_type, DTYPES["F32"])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a tensor with no dimensions")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        rows = max(1, (4 << 20) * len(self) // max(self.nbytes, 1))
        return (row for first in range(0, len(self), rows) for row in self[first : first + rows])

    def __getitem__(self, key: Any) -> Any:
        return self._select(key, operator.getitem)

    def _select(self, key: Any, pick: Callable[[Array, tuple[Any, ...]], Any]) -> Any:
        wanted = plan(key, self.shape, self.dtype.itemsize)
        array = np.empty(wanted.shape, self.dtype)
        self._source.read([Read(self._subject, self._index, self.nbytes, array, wanted.offsets, wanted.grid)])
        result = pick(array, wanted.rest)
        return result.copy() if min(result.strides, default=0) < 0 else result

    def numpy(self) -> Array:
        return read_whole([self])[0]

    def torch(self, key: Any = ..., *, dtype: "torch.dtype | None" = None, device: Any = None) -> "torch.Tensor":
        """Reads the tensor, or the part that `key` selects by NumPy's rules, and applies `dtype` and `device`."""
        tensor = _dlpack.to_torch(self.numpy() if key is ... else np.asarray(self[key], order="C"))
        return tensor.to(device=device, dtype=dtype)

    def tobytes(self) -> bytes:
        """The tensor's bytes as they are stored, which is what a mount's tensors/ shows."""
        array = np.empty(self.stored_bytes, np.uint8)
        self._source.read([Read(_native.TENSOR, self._index, self.stored_bytes, array)])
        return array.tobytes()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor is not in memory, so it has to be copied")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if copy is False:
            raise BufferError("a tensor is not in memory, so it has to be copied")
        return _dlpack.export(self.numpy(), stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # kDLCPU, device 0.

    @property
    def _subject(self) -> int:
        return _native.TENSOR if self.stored_type in DTYPES else _native.TENSOR_AS_F32


def read_whole(tensors: Sequence[Tensor]) -> list[Array]:
    """Reads several tensors of one model in one call, so that small tensors also keep every core busy."""
    reads = [Read(one._subject, one._index, one.nbytes, np.empty(one.shape, one.dtype)) for one in tensors]
    if tensors:
        tensors[0]._source.read(reads)
    return [read.into for read in reads]
