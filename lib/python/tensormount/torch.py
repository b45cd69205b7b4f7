"""A drop-in replacement for safetensors.torch's load_file and save_file."""

from tensormount._safetensors import load_file
from tensormount._save import save_file

__all__ = ["load_file", "save_file"]
