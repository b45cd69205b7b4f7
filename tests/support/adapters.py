"""Writes PEFT adapters and their bases with no PyTorch."""

import json
from pathlib import Path

import numpy as np
from support.models import write_safetensors


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype("f4")


W, A, B = whole(8, 6), whole(3, 6), whole(8, 3)
MERGED = W + 2 * B @ A


def pair(module, a=A, b=B):
    return {f"{module}.lora_A.weight": a, f"{module}.lora_B.weight": b}


def write_adapter(folder, tensors, **settings):
    Path(folder).mkdir()
    Path(folder, "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "lora_alpha": 6} | settings))
    named = {f"base_model.model.{name}": tensor for name, tensor in tensors.items() if tensor is not None}
    return write_safetensors(Path(folder, "adapter_model.safetensors"), named).parent


def write_model(folder, tensors, **config):
    Path(folder).mkdir(parents=True)
    Path(folder, "config.json").write_text(json.dumps(config))
    return write_safetensors(Path(folder, "model.safetensors"), tensors).parent
