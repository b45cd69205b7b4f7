"""Seeded models, and writers for them that share no code with the program."""

import hashlib
import json
import struct
from pathlib import Path

import numpy as np

DTYPE_NAMES = {"f": "F", "i": "I", "u": "U", "c": "C"}


def weights(count=6, rows=64, columns=48, seed=0):
    random = np.random.default_rng(seed)
    return {f"layer.{i}.weight": random.normal(0, 0.02, (rows + i, columns)).astype("f4") for i in range(count)}


def dtype_name(dtype):
    if dtype.name == "bfloat16":
        return "BF16"
    return "BOOL" if dtype.kind == "b" else f"{DTYPE_NAMES[dtype.kind]}{dtype.itemsize * 8}"


def served(arrays):
    """What a mount should show for NumPy arrays."""
    return {
        name: (dtype_name(array.dtype), list(array.shape), array.astype(array.dtype.newbyteorder("<")).tobytes())
        for name, array in arrays.items()
    }


def write_raw_safetensors(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return Path(path)


def write_safetensors(path, tensors, metadata=None):
    """`tensors` are arrays, or (dtype, shape, bytes) for types that NumPy lacks."""
    header, parts, end = {"__metadata__": metadata} if metadata else {}, [], 0
    for name, tensor in tensors.items():
        dtype, shape, data = tensor if isinstance(tensor, tuple) else served({name: tensor})[name]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + len(data)]}
        parts.append(data)
    return write_raw_safetensors(path, header, b"".join(parts))


def write_sharded(folder, arrays, per_shard=2):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    names, weight_map = list(arrays), {}
    groups = [names[first : first + per_shard] for first in range(0, len(names), per_shard)]
    for number, group in enumerate(groups, 1):
        shard = f"model-{number:05}-of-{len(groups):05}.safetensors"
        write_safetensors(folder / shard, {name: arrays[name] for name in group}, {"format": "pt"})
        weight_map |= dict.fromkeys(group, shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    return folder


def marian_bytes(items):
    """`items` are (name, type code, shape, data), laid out as Marian's writer does."""
    padded = [data + bytes(-len(data) % 256) for *_, data in items]
    head = struct.pack("<QQ", 1, len(items))
    head += b"".join(
        struct.pack("<4Q", len(name) + 1, code, len(shape), len(data))
        for (name, code, shape, _), data in zip(items, padded, strict=True)
    )
    head += b"".join(name + b"\0" for name, *_ in items)
    head += b"".join(struct.pack(f"<{len(shape)}i", *shape) for _, _, shape, _ in items)
    gap = 256 - (len(head) + 8) % 256
    return head + struct.pack("<Q", gap) + bytes(gap) + b"".join(padded)


def write_sbgli1(folder, arrays, chunk_bytes=4000, shard_names=("shard_0", "shard_1"), edit=None):
    """Deals chunks to the shards in turn. `edit` may change the records, which are lists, before they are packed."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    shards = [bytearray() for _ in shard_names]
    tensors, chunks = [], []
    for index, (name, array) in enumerate(arrays.items()):
        data, first = array.tobytes(), len(chunks)
        for start in range(0, len(data), chunk_bytes):
            part, shard = data[start : start + chunk_bytes], len(chunks) % len(shards)
            digest = hashlib.sha256(part).digest()
            chunks.append([index, 0, start // 4, len(part) // 4, 0, 0, shard, len(shards[shard]), digest])
            shards[shard] += part
        tensors.append([name.encode(), list(array.shape), array.size, len(data), first, len(chunks) - first])
    records = [[index, len(shard), hashlib.sha256(shard).digest()] for index, shard in enumerate(shards)]
    header = [1, 1, 128, len(tensors), len(chunks), len(shards), 1, 0, b"\xaa" * 32, b"\xbb" * 32, b""]
    if edit:
        edit({"header": header, "tensors": tensors, "chunks": chunks, "shards": records})
    body = b"".join(
        struct.pack(f"<B{len(name)}sB{len(shape)}IQQII", len(name), name, len(shape), *shape, *rest)
        for name, shape, *rest in tensors
    )
    body += b"".join(struct.pack("<IIQQIIIQ32s", *chunk) for chunk in chunks)
    body += b"".join(struct.pack("<IQ32s", *record) for record in records)
    head = struct.pack("<8s8I32s32s24s", b"SBGLI1", *header)
    (folder / "manifest.bin").write_bytes(head + body + hashlib.sha256(body).digest())
    for name, shard in zip(shard_names, shards, strict=True):
        (folder / name).write_bytes(shard)
    return folder
