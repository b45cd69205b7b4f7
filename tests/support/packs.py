"""Folders and families of models that are worth packing."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
from support import flat
from support.models import weights, write_safetensors
from support.pack_reader import DEFLATE, MAGIC, fast_hash, sha256
from support.tool import PROJECT, run


def files_of(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def bf16(array):
    return "BF16", list(array.shape), (array.astype("f4").view("u4") >> 16).astype("u2").tobytes()


def write_folder(folder, rows=300):
    folder = Path(folder)
    (folder / "sub/empty").mkdir(parents=True)
    arrays = weights(3, rows, rows)
    write_safetensors(folder / "model.safetensors", arrays | {"half": bf16(arrays["layer.0.weight"])})
    (folder / "config.json").write_text('{"layers": 3}\n' * 50)
    (folder / "sub/.hidden").write_bytes(b"")
    return folder


def tuned(arrays, seed=1, rate=1e-6):
    random = np.random.default_rng(seed)
    return {name: (array + random.normal(0, rate, array.shape)).astype(array.dtype) for name, array in arrays.items()}


def pack_model(name, tensors, *arguments):
    """Writes NAME.safetensors, and packs it as NAME.tmpack."""
    run("pack", write_safetensors(f"{name}.safetensors", tensors), f"{name}.tmpack", *arguments)
    return Path(f"{name}.tmpack")


def restored(pack, *arguments):
    """The pack's files, without help from the cache."""
    run("extract", pack, "files", "restored", "-o", "cache=off", *arguments)
    files = files_of("restored")
    shutil.rmtree("restored")
    return files


def copy_version_1_pack():
    for shard in (PROJECT / "tests/pack").glob("version1.tmpack*"):
        shutil.copy(shard, ".")
    return Path("version1.tmpack")


def version_1_bytes(content):
    """A pack of one file, `text`, in one deflated chunk: a coding that only version 1 has."""
    stored = zlib.compress(content)[2:-4]

    def manifest_for(size):
        hashes = sha256(stored), fast_hash(content)
        chunk = struct.pack("<32sQQIIIBB2x", *hashes, 56 + size, 0, len(stored), len(content), DEFLATE, 1)
        shard = {0: "", 1: np.int64(2 * (56 + size) + len(stored)), 2: np.frombuffer(sha256(sha256(stored)), "u1")}
        built = flat.build({0: [{0: "text", 1: np.zeros(1, "u4")}], 1: [], 2: np.frombuffer(chunk, "u8"), 3: [shard]})
        # The builder takes the one struct for eight numbers.
        return built.replace(struct.pack("<I", 8) + chunk, struct.pack("<I", 1) + chunk)

    manifest = manifest_for(len(manifest_for(0)))
    header = struct.pack("<8sIIQ32s", MAGIC, 1, 0, len(manifest), sha256(manifest))
    return header + manifest + stored + manifest + header
