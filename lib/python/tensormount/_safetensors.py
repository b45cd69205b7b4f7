"""The safetensors library's loading API, for any model format. Opening fails if any weight had to be skipped."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensormount import _native
from tensormount._dlpack import to_torch
from tensormount._errors import AbsentError, UsageError
from tensormount._indexing import as_torch_would
from tensormount._model import open_model
from tensormount._options import Location, option_lists
from tensormount._progress import Progress, reporting
from tensormount._source import Array
from tensormount._tensor import DTYPES, Tensor, read_whole

Device = Any  # Whatever torch.Tensor.to takes.


@dataclass(frozen=True)
class Framework:
    name: str
    device: Device

    def __post_init__(self) -> None:
        if self.name not in ("pt", "torch", "pytorch", "np", "numpy"):
            raise UsageError(f"framework: {self.name!r} is not offered; give 'pt' or 'np', or use DLPack")
        if not self.is_torch and self.device not in ("cpu", None):
            raise UsageError(f"device: NumPy has no {self.device!r}; leave it out")

    @property
    def is_torch(self) -> bool:
        return self.name not in ("np", "numpy")

    @property
    def is_in_memory(self) -> bool:
        return self.device is None or str(self.device) == "cpu"

    def readable(self, tensor: Tensor) -> Tensor:
        """Returns the tensor with the type and shape in which this framework needs it read.

        Only F4 changes: PyTorch packs two F4 values in each one-byte element, so it is read as U8.
        """
        if not self.is_torch or tensor.stored_type != "F4" or tensor.shape[-1] % 2:
            return tensor
        return replace(tensor, stored_type="U8", shape=(*tensor.shape[:-1], tensor.shape[-1] // 2))

    def adopt(self, array: Array, tensor: Tensor) -> Any:
        if not self.is_torch:
            return array
        result = to_torch(array, None if self.readable(tensor) is tensor else "float4_e2m1fn_x2")
        return result if self.is_in_memory else result.to(self.device)


@dataclass(frozen=True)
class Slice:
    _tensor: Tensor
    _framework: Framework

    def get_shape(self) -> list[int]:
        return list(self._tensor.shape)

    def get_dtype(self) -> str:
        return self._tensor.stored_type if self._framework.readable(self._tensor).stored_type in DTYPES else "F32"

    def __getitem__(self, key: Any) -> Any:
        tensor = self._framework.readable(self._tensor)
        part = tensor._select(key, as_torch_would) if self._framework.is_torch else tensor[key]
        return self._framework.adopt(np.asarray(part, order="C"), self._tensor)


def batches_of(tensors: dict[str, Tensor], enough_bytes: int) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for name, tensor in tensors.items():
        batch.append(name)
        size += tensor.nbytes
        if size >= enough_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class safe_open:
    def __init__(self, filename: Location, framework: str, device: Device = "cpu", **options: object) -> None:
        options.pop("backend", None)  # In safetensors this only chooses an I/O method, so it can be ignored.
        self._framework = Framework(framework, device)
        self._model = open_model(filename, option_lists(options), needs_every_weight=True)

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *_: object) -> None:
        self._model.close()

    def keys(self) -> list[str]:
        return sorted(self._model)

    def offset_keys(self) -> list[str]:
        return list(self._model)

    def metadata(self) -> dict[str, str] | None:
        model = self._model._open_source.model()
        return dict(self._model.metadata) if _native.describe(model)[0].has_metadata else None

    def get_slice(self, name: str) -> Slice:
        return Slice(self._find(name), self._framework)

    def get_tensor(self, name: str) -> Any:
        tensor = self._find(name)
        return self._framework.adopt(self._framework.readable(tensor).numpy(), tensor)

    def get_tensors(self, *, progress: Progress = False) -> dict[str, Any]:
        tensors, result = dict(self._model), dict[str, Any]()
        done, total = 0, sum(tensor.nbytes for tensor in tensors.values())
        with reporting(progress) as tell:
            # When loading to another device, keep only one tensor at a time in host memory.
            for names in batches_of(tensors, 512 << 20 if self._framework.is_in_memory else 0):
                arrays = read_whole([self._framework.readable(tensors[name]) for name in names])
                for name, array in zip(names, arrays, strict=True):
                    result[name] = self._framework.adopt(array, tensors[name])
                done += sum(tensors[name].nbytes for name in names)
                if tell:
                    tell("loading", done, total)
        return result

    def _find(self, name: str) -> Tensor:
        if name not in self._model:
            raise AbsentError(f"{self._model._name}: it has no tensor {name!r}; check the name")
        return self._model[name]


def load_file(
    filename: Location, device: Device = "cpu", *, framework: str = "pt", progress: Progress = None, **options: object
) -> dict[str, Any]:
    """Loads every tensor into a dictionary, like safetensors.torch.load_file."""
    with safe_open(filename, framework, device, **options) as model:
        return model.get_tensors(progress=progress)
