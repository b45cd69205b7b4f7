"""In the place of safetensors.torch."""

from tensormount._safetensors import load_file
from tensormount._save import save_file

__all__ = ["load_file", "save_file"]
