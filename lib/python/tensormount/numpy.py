"""A drop-in replacement for safetensors.numpy's load_file and save_file."""

from collections.abc import Mapping
from typing import Any

from tensormount import _safetensors, _save
from tensormount._options import Location
from tensormount._results import Packed
from tensormount._source import Array


def load_file(filename: Location, **options: Any) -> dict[str, Array]:
    return _safetensors.load_file(filename, framework="np", **options)


def save_file(
    tensor_dict: Mapping[str, Array], filename: Location, metadata: Mapping[str, str] | None = None, **options: Any
) -> Packed:
    return _save.save_file(tensor_dict, filename, metadata, **options)
