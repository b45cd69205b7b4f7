"""Real models, by name. They go to the user's own Hugging Face cache, so each is downloaded once."""

from pathlib import Path

from huggingface_hub import snapshot_download

LOADER_FILES = ["model.safetensors", "config.json", "generation_config.json", "tokenizer*", "vocab.*", "merges.txt"]


def download(name, patterns=LOADER_FILES):
    return Path(snapshot_download(name, allow_patterns=patterns))
