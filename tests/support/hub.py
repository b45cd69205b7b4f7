"""Real models, by name. They go to the user's own Hugging Face cache, so each is downloaded once."""

import hashlib
import json
from pathlib import Path

from huggingface_hub import snapshot_download

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOADER_FILES = ["model.safetensors", "config.json", "generation_config.json", "tokenizer*", "vocab.*", "merges.txt"]


def download(name, patterns=LOADER_FILES, cache=None):
    return Path(snapshot_download(name, allow_patterns=patterns, cache_dir=cache))


def logits_of(folder):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(folder)("A mounted model says", return_tensors="pt")
    return AutoModelForCausalLM.from_pretrained(folder, dtype="float32")(**tokens).logits.detach().numpy()


def write_ollama(store, name, layers):
    """`name` is HOST/NAMESPACE/MODEL/TAG, and each layer a type, its content and perhaps a name. Returns the blobs."""
    Path(store, "blobs").mkdir(parents=True, exist_ok=True)
    Path(store, "manifests", name).parent.mkdir(parents=True, exist_ok=True)
    described, blobs = [], []
    for kind, content, *own_name in layers:
        digest = hashlib.sha256(content).hexdigest()
        blobs.append(Path(store, "blobs", f"sha256-{digest}"))
        blobs[-1].write_bytes(content)
        described.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"})
        described[-1] |= {"size": len(content)} | dict(zip(["name"], own_name, strict=False))
    Path(store, "manifests", name).write_text(json.dumps({"schemaVersion": 2, "layers": described}))
    return blobs
