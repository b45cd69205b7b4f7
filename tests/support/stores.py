"""Folders that are worth shrinking, and ways to look at them that do not go through the program."""

import hashlib
import os
import subprocess
from pathlib import Path

import numpy as np
from support.models import weights, write_safetensors
from support.packs import tuned
from support.tool import report

MIB = 1 << 20
COMMIT = "c" * 40


def model(seed=0, count=4):
    """Four tensors come to just over 1 MiB, which is the least that is shrunk."""
    return weights(count, 256, 256, seed)


def save(path, tensors):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return write_safetensors(path, tensors)


def save_noise(path, seed=0, size=2 * MIB):
    """As hard to shrink as quantised weights are."""
    return save(path, {"codes": np.random.default_rng(seed).integers(0, 256, size, "u1")})


def write_run(folder, steps, seed=0):
    tensors, paths = model(seed), []
    for step in range(steps):
        paths.append(save(f"{folder}/step-{step}/model.safetensors", tensors))
        tensors = tuned(tensors, step + 1, 1e-4 if step % 4 == 3 else 1e-6)  # A leap makes the later ones rest on it.
    return paths


def read_afresh(path):
    """Through a link, from its packs and not from what the kernel remembers."""
    descriptor = os.open(path, os.O_RDONLY | (os.O_DIRECT if "/mnt/" in os.path.realpath(path) else 0))
    with open(descriptor, "rb", buffering=0) as file:
        return file.readall()


def sha256_of(path):
    return hashlib.sha256(read_afresh(path)).hexdigest()


def hashes_of(folder):
    return {str(path): sha256_of(path) for path in sorted(Path(folder).rglob("*")) if not path.is_dir()}


def state_of(folder):
    """All that `restore` must bring back."""
    paths = [Path(folder), *Path(folder).rglob("*")]
    stamps = {
        str(path): (status.st_mode, status.st_mtime_ns, status.st_gid) for path in paths for status in [path.lstat()]
    }
    return hashes_of(folder), stamps


def du(*paths):
    return int(subprocess.check_output(["du", "--total", "-B1", *paths]).splitlines()[-1].split()[0])


def pack_of(store, path):
    return store / "packs" / f"{Path(os.path.realpath(path)).parent.name}.tmpack"


def kept(*arguments):
    """{SHA-256: what `store status` says of it}"""
    return {file["sha256"]: file for file in report("store", "status", *arguments)["files"]}


def reasons(result):
    return {os.path.relpath(one["path"]): one["reason"] for one in result["left_alone"]}


def add_to_hub_cache(cache, name, tensors, is_shared=False):
    """Returns the snapshot's link. A shared blob lies in the cache's own store, under a hash that is no SHA-256."""
    repository = Path(cache) / f"models--org--{name}"
    new = save(repository / "blobs/new", tensors)
    blob = new.rename(new.with_name(sha256_of(new)))
    if is_shared:
        other = hashlib.sha3_256(blob.read_bytes()).hexdigest()
        shared = Path(cache) / "blobs" / other[:2] / other
        shared.parent.mkdir(parents=True, exist_ok=True)
        (Path(cache) / "blobs/.huggingface-shared-blobs").write_text("1\n")
        blob.rename(shared)
        blob.symlink_to(f"../../blobs/{other[:2]}/{other}")
    link = repository / "snapshots" / COMMIT / "model.safetensors"
    link.parent.mkdir(parents=True)
    link.symlink_to(f"../../blobs/{blob.name}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return link
