"""Real models, by name. They go to the user's own Hugging Face cache, so each is downloaded once."""

from pathlib import Path

from huggingface_hub import snapshot_download

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOADER_FILES = ["model.safetensors", "config.json", "generation_config.json", "tokenizer*", "vocab.*", "merges.txt"]


def download(name, patterns=LOADER_FILES, cache=None):
    return Path(snapshot_download(name, allow_patterns=patterns, cache_dir=cache))


def logits_of(folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(folder)("A mounted model says", return_tensors="pt")
    return AutoModelForCausalLM.from_pretrained(folder)(**tokens).logits.detach().numpy()
