"""Writes a pack straight from tensors in memory."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from ctypes import POINTER, addressof, byref, c_uint64, create_string_buffer, sizeof
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from tensormount import _native
from tensormount._errors import UsageError, warn
from tensormount._options import Location, absolute, listed, option_lists, source_of
from tensormount._progress import Progress, reporting
from tensormount._results import Packed, result_of
from tensormount._tensor import DTYPES

# Maps NumPy's dtype names, which PyTorch shares, to safetensors' names.
TYPE_NAMES = {dtype.name: name for name, dtype in DTYPES.items()}


class Dense(NamedTuple):
    """A tensor's elements, in order and in this process's memory."""

    type_name: str
    shape: Sequence[int]
    address: int
    size: int
    owner: object


def refuse(name: str, cause: str) -> UsageError:
    return UsageError(f"tensor {name!r}: {cause}")


def dense_of_numpy(name: str, value: Any) -> Dense:
    if isinstance(value, np.ma.MaskedArray):
        raise refuse(name, "its mask would be lost; fill it first")
    if value.dtype.name not in TYPE_NAMES:
        raise refuse(name, f"safetensors has no type {value.dtype}; cast it")
    array = np.asarray(value, value.dtype.newbyteorder("=") if value.dtype.byteorder == ">" else None, order="C")
    return Dense(TYPE_NAMES[array.dtype.name], array.shape, array.ctypes.data, array.nbytes, array)


def dense_of_torch(name: str, value: Any) -> Dense:
    torch = sys.modules["torch"]
    # A subclass that overrides __torch_dispatch__, such as DTensor, keeps its values outside its own storage.
    is_wrapper = type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper or value.is_meta or value.is_nested or value.layout != torch.strided:
        raise refuse(name, "it is sharded, sparse, nested or without data; make it a plain, dense tensor")
    tensor = value.detach().cpu().resolve_conj().resolve_neg().contiguous()
    type_name, shape = str(tensor.dtype).removeprefix("torch."), list(tensor.shape)
    if type_name == "float4_e2m1fn_x2" and shape:
        return Dense("F4", [*shape[:-1], 2 * shape[-1]], tensor.data_ptr(), tensor.nbytes, tensor)
    if type_name not in TYPE_NAMES:
        raise refuse(name, f"safetensors has no type {tensor.dtype}; cast it")
    # FSDP frees the memory behind a parameter and leaves its shape.
    if (
        tensor.nbytes + tensor.storage_offset() * tensor.element_size() > tensor.untyped_storage().nbytes()
        and tensor.nbytes
    ):
        raise refuse(name, "its memory has been freed; gather it first")
    return Dense(TYPE_NAMES[type_name], shape, tensor.data_ptr(), tensor.nbytes, tensor)


def dense_of(name: str, value: object) -> Dense:
    if isinstance(value, np.ndarray | np.generic):
        return dense_of_numpy(name, value)
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return dense_of_torch(name, value)
    raise refuse(name, f"it is a {type(value).__name__}; give a PyTorch tensor or a NumPy array")


class Arguments:
    """The arguments for the C call. It keeps alive all the memory that they point to."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._kept: list[object] = []
        self.arrays = (_native.ArrayToSave * len(tensors))(*(self._array(*item) for item in tensors.items()))

    def texts(self, texts: Sequence[object]) -> Any:
        """An array of tensormount_text. It is never NULL, even if `texts` is empty."""
        return (_native.Text * (len(texts) + 1))(*map(self._text, texts))

    def _text(self, text: object) -> Any:
        if not isinstance(text, str):
            raise UsageError(f"{text!r}: names and metadata must be text; pass it through str()")
        # Let lone surrogates through, so that the library refuses them with an error that names the text.
        encoded = text.encode(errors="surrogatepass")
        buffer = create_string_buffer(encoded)
        self._kept.append(buffer)
        return _native.Text(addressof(buffer), len(encoded))

    def _array(self, name: str, value: object) -> Any:
        dense = dense_of(name, value)
        type_name, shape = dense.type_name.encode(), (c_uint64 * len(dense.shape))(*dense.shape)
        self._kept.append((dense.owner, type_name, shape))
        return _native.ArrayToSave(self._text(name), type_name, len(shape), shape, dense.address, dense.size)


def save_file(
    tensors: Mapping[str, Any],
    filename: Location,
    metadata: Mapping[str, str] | None = None,
    *,
    base: Location | Sequence[Location] | None = (),
    parity: int | None = None,
    smallest: bool = False,
    shard_size: int | None = None,
    progress: Progress = None,
    **options: object,
) -> Packed:
    """Like safetensors' save_file, but writes a pack.

    Any existing `filename` is replaced only after the new pack has been read back and checked.
    """
    if not 0 <= (parity or 0) <= 100 or isinstance(shard_size, str) or not 0 <= (shard_size or 0) < 1 << 63:
        raise UsageError("save_file: parity is a percentage, and shard_size a number of bytes; check them")
    path, arguments, saved = os.fsencode(absolute(filename)), Arguments(tensors), POINTER(_native.Saved)()
    settings = _native.SaveOptions(
        metadata=None if metadata is None else arguments.texts([text for pair in metadata.items() for text in pair]),
        metadata_count=len(metadata or {}),
        bases=_native.strings_of([source_of(one) for one in listed(base)]),
        options=_native.strings_of(option_lists(options)),
        parity=parity or 0,
        smallest=bool(smallest),
        shard_size=shard_size or 0,
    )

    def work(stop: _native.Stop | None) -> None:
        sizes = sizeof(_native.ArrayToSave), sizeof(settings)
        _native.save(path, arguments.arrays, len(arguments.arrays), byref(settings), stop, byref(saved), *sizes)

    try:
        with reporting(progress) as tell:
            _native.interruptibly(work, lambda done, total: tell("saving", done, total) if tell else None)
        for warning in takewhile(bool, saved[0].warnings):
            warn(warning.decode())
        return result_of(Packed, json.loads(saved[0].report))
    finally:
        _native.saved_free(saved)
