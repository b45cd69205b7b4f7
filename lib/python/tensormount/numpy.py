"""In the place of safetensors.numpy, for loading."""

from tensormount import _safetensors
from tensormount._options import Location
from tensormount._source import Array


def load_file(filename: Location, **options: object) -> dict[str, Array]:
    return _safetensors.load_file(filename, framework="np", **options)
