"""Models of which the program can serve only a part. Each has the tensor "kept", and cannot serve "ema"."""

import json
import pickle
from pathlib import Path

import numpy as np
from support.models import write_safetensors
from support.writers import gguf_header, pickled, torch_tensor, write_torch

KEPT = np.arange(8, dtype="f4")


def beside_a_tensor(path, value, storages=None):
    tree = {"kept": torch_tensor("0", (8,), (1,)), "ema": value}
    return write_torch(path, tree, {"0": KEPT.tobytes()} | (storages or {}))


def numpy_array(path, fill=1):
    return beside_a_tensor(path, pickle.dumps(np.full(8, fill, "M8[s]"), 2)[2:-1])


def bare_storage(path, fill=1):
    storage = pickled(("storage", b"ctorch\nFloatStorage\n", "1", "cpu", 8)) + b"Q"
    return beside_a_tensor(path, storage, {"1": bytes([fill]) * 32})


def new_safetensors_type(path, fill=1):
    return write_safetensors(path, {"kept": KEPT, "ema": ("F3_E1M1", [8], bytes([fill]) * 3)})


def new_gguf_type(path, fill=1):
    header = gguf_header([(b"kept", (8,), 0, 0), (b"ema", (32,), 200, 32)])
    Path(path).write_bytes(header + KEPT.tobytes() + bytes([fill]) * 32)
    return Path(path)


def indexed(path, tensors, names):
    Path(path).mkdir(parents=True)
    write_safetensors(Path(path, "part.safetensors"), tensors)
    index = {"weight_map": dict.fromkeys(names, "part.safetensors")}
    Path(path, "model.safetensors.index.json").write_text(json.dumps(index))
    return Path(path)


def lost_from_its_shard(path):
    return indexed(path, {"kept": KEPT}, ["kept", "ema"])


# In these, "ema" is sound.
SKIPPING = [numpy_array, bare_storage, new_safetensors_type, new_gguf_type]
