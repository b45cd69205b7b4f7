"""Folders that are worth shrinking, and ways to look at them that do not go through the program."""

import hashlib
import json
import os
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.models import weights, write_safetensors
from support.packs import tuned
from support.tool import TOOL, report, run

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
    """From its packs, and not from what the kernel remembers."""
    with open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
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
    if "/mnt/" in os.path.realpath(path):
        return store / "packs" / f"{Path(os.path.realpath(path)).parent.name}.tmpack"
    (sha256,) = (key for key, file in kept("--store", store).items() if os.path.realpath(path) in file["links"])
    return store / "packs" / f"{sha256}.tmpack"


def shrunk_files(*arguments):
    return {os.path.relpath(name) for file in kept(*arguments).values() for name in file["links"]}


def packs_in(store):
    return {path.stem for path in Path(store, "packs").glob("*.tmpack")}


def tree_of(store):
    (tree,) = Path(store).glob("folders/*/files")
    return tree


def daemon_of(store):
    """The process that serves the store's only folder."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_ours = os.readlink(process / "exe") == os.path.realpath(TOOL)
            if is_ours and {"/dev/fuse", str(tree_of(store))} <= set(files_open_in(process)):
                return int(process.name)
    return None


def files_open_in(process):
    for link in (process / "fd").iterdir():
        with suppress(FileNotFoundError):  # It has been closed since.
            yield os.readlink(link)


def make_links(store, *paths):
    """Shrinks files as release ded5e09 did, going by docs/store.md, and mounts the store."""
    records, first_names = {}, {}
    for part in ["packs", "record"]:
        Path(store, part).mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = [Path(path).resolve() for path in paths]
    for path, status, sha256 in [(path, path.stat(), sha256_of(path)) for path in paths]:
        origin = {"path": str(path), "name": path.name, "mode": status.st_mode & 0o777}
        origin |= {"modified": divmod(status.st_mtime_ns, 10**9), "accessed": [7, 0], "group": status.st_gid}
        origin["mount_point"] = str(next(folder for folder in path.parents if is_mount_point(folder)))
        if status.st_nlink > 1:
            origin["hard_link_set"] = first_names.setdefault(status.st_ino, str(path))
        if sha256 not in records:
            run("pack", path, Path(store, "packs", f"{sha256}.tmpack"))
        new = {"version": 1, "size": status.st_size, "rebuilt": False, "origins": []}
        records.setdefault(sha256, new)["origins"].append(origin)
        folder = path.parent.stat()
        path.unlink()
        path.symlink_to(Path(store, "mnt", sha256, path.name).absolute())
        os.utime(path, ns=(7, status.st_mtime_ns), follow_symlinks=False)
        os.utime(path.parent, ns=(folder.st_atime_ns, folder.st_mtime_ns))
    for sha256, record in records.items():
        record["crc32"] = f"{zlib.crc32(json.dumps(record, separators=(',', ':')).encode()):08x}"
        Path(store, "record", f"{sha256}.json").write_text(json.dumps(record, separators=(",", ":")))
    run("store", "mount", "--store", store)


def is_mount_point(folder):
    return subprocess.run(["findmnt", "--mountpoint", folder], capture_output=True).returncode == 0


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
