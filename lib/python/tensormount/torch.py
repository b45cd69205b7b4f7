"""In the place of safetensors.torch, for loading."""

from tensormount._safetensors import load_file

__all__ = ["load_file"]
