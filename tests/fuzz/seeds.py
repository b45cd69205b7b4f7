"""Starting inputs for the fuzzer: the small files that the format tests write, and what our writers make."""

import gzip
import hashlib
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zstandard
from support.models import weights, write_safetensors, write_sbgli1
from support.packs import write_folder
from support.tool import PROJECT, run

LARGEST = 20_000


def write_ours(folder):
    model = write_safetensors(folder / "model", weights(2, 3, 4), {"format": "pt"})
    for number, target in enumerate(["marian", "sbgli1", "modelcontainer", "modelcontainer --compression zstd"]):
        run("convert", model, folder / f"converted{number}", "--to", *target.split())
    write_sbgli1(folder / "set", weights(2, 3, 4), chunk_bytes=16)
    run("pack", write_folder(folder / "originals", rows=12), folder / "folder.tmpack")
    for kind in ("f2", "f4", "f8"):
        planes = write_safetensors(folder / kind, {"w": np.arange(20_000).astype(kind) // 999})
        run("pack", planes, folder / f"{kind}.tmpack")
    (folder / "model.gz").write_bytes(gzip.compress(model.read_bytes()) * 2)
    (folder / "model.zst").write_bytes(zstandard.compress(model.read_bytes()) * 2)


def contents(path):
    yield path.read_bytes()
    try:
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(member) for member in archive.infolist() if member.file_size <= LARGEST)
    except Exception:  # Most are not zips, and some are damaged on purpose.
        return


def write_seeds(destination):
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True)
    with TemporaryDirectory() as scratch:
        keep_files = ["--basetemp", f"{scratch}/tests", "-o", "tmp_path_retention_policy=all"]
        subprocess.run(
            [sys.executable, "-m", "pytest", PROJECT / "tests/formats", *keep_files], stdout=subprocess.DEVNULL
        )
        write_ours(Path(scratch))
        for path in Path(scratch).rglob("*"):
            if path.is_file() and 0 < path.stat().st_size <= LARGEST:
                for content in contents(path):
                    (destination / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
