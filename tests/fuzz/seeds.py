"""Starting inputs for the fuzzer: the small files that the format tests write, and what our writers make."""

import gzip
import hashlib
import json
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zstandard
from support.checkpoints import write_by_rank, write_dcp, write_dcp_safetensors, write_zero
from support.hub import write_ollama
from support.models import weights, write_safetensors, write_sbgli1
from support.orbax import write_orbax
from support.pack_reader import COPY, DEFLATE, DIFFERENCE, FAST, FAST_DIFFERENCE, NARROW, ZSTD, Reader
from support.packs import bf16, tuned, version_1_bytes, write_folder
from support.quantised import SCHEMES, comfyui, config_of, kohya, modelopt_compressed_int4, write_quantised
from support.tool import PROJECT, run

LARGEST = 20_000


def small(content):
    assert len(content) <= LARGEST, "this seed would be dropped"
    return content


def packed(folder, name, tensors, *arguments):
    run("pack", write_safetensors(folder / name, tensors), folder / f"{name}.tmpack", *arguments)
    return Reader(folder / f"{name}.tmpack")


def write_packs(folder):
    """Each says what it is there for, so that a change to the writer cannot leave a coding without a seed."""
    folder.mkdir()
    (folder / "version1").write_bytes(version_1_bytes(b"deflated text " * 20))
    noise = np.random.default_rng(0).normal(0, 0.02, 8192)
    # A file's first 4 KiB are stored twice, so let them be zeros.
    for name, coding, flags in [("narrow", NARROW, ["--smallest"]), ("fast", FAST, [])]:
        pack = packed(folder, name, {"zeros": np.zeros(512), "w": bf16(noise)}, *flags)
        assert coding in pack.chunks["coding"] and small(pack.shards[0])
    small(packed(folder, "parity", {"w": np.ones(9)}, "--parity", 2).shards[0])

    signs = np.sign(noise).astype("f2")
    changed = signs.copy()
    changed[::200] *= 1.01
    own = packed(folder, "own", {"a": signs, "b": changed}, "--smallest")
    assert DIFFERENCE in own.chunks["coding"] and small(own.shards[0])
    halves = np.random.default_rng(1).choice(np.array([-0.5, 0.25], "f2"), 8192)
    forms = packed(folder, "forms", {"wide": halves.astype("f4") * np.float32(1.0001), "half": halves})
    assert "predicted" in forms.root.features and small(forms.shards[0])
    base = packed(folder, "base", {"w": signs})
    for name, tensor, coding in [("copy", signs, COPY), ("difference", changed, FAST_DIFFERENCE)]:
        pack = packed(folder, name, {"w": tensor}, "--base", base.path)
        assert coding in pack.chunks["coding"]
        (folder / f"{name}.family").write_bytes(small(pack.shards[0] + b"NEXTPACK" + base.shards[0]))


def write_differences(folder):
    """As the target reads them: the reference's size, the reference, and the stored bytes."""
    folder.mkdir()
    for kind, flags in [("i1", []), ("f2", []), ("f4", ["--smallest"]), ("f8", [])]:
        # A file's last chunk may be as short as the target's longest reference.
        before = {
            "w": np.random.default_rng(0).normal(0, 20, ((1 << 20) + 2048) // np.dtype(kind).itemsize).astype(kind)
        }
        base = packed(folder, f"{kind}.base", before)
        pack = packed(folder, kind, tuned(before, rate=0.001), "--base", base.path, *flags)
        chunk, reference = pack.chunks_of(kind)[-1], before["w"].tobytes()[-2048:]
        assert (chunk.coding, chunk.length) == (DIFFERENCE if flags else FAST_DIFFERENCE, len(reference))
        (folder / f"{kind}.seed").write_bytes(bytes([len(reference) // 8 - 1]) + reference + pack.stored(chunk))


def write_predictions(folder):
    """Each type, from F32 and from its own type."""
    folder.mkdir()
    values = np.random.default_rng(0).normal(0, 0.1, 64).astype("f4").tobytes()
    for kind in range(1, 17):
        for source in {2, kind}:
            head = struct.pack("<BBHBBBB", kind - 1, 1, 700, 0, source, 1, 65)
            (folder / f"{kind}-{source}.seed").write_bytes(head + values)


def write_chunks(folder):
    """As the target reads them: the coding, the planes and their rotation, the size, and the stored bytes."""
    folder.mkdir()
    noise, codings = np.random.default_rng(0).normal(0, 0.02, 8192), set()
    widened = np.repeat(np.sign(noise), 3)[np.random.default_rng(1).permutation(3 * 8192)].astype("f2")
    tensors = {"bf16": bf16(noise), "f16": noise.astype("f2"), "f32": noise[:4096].astype("f4"), "signs": widened}
    for name, tensor in tensors.items():
        for flags in ([], ["--smallest"]):
            pack = packed(folder, name + "".join(flags), {"w": tensor}, *flags)
            chunk = pack.chunks_of(name + "".join(flags))[-1]
            head = struct.pack("<BBBI", chunk.coding, chunk.planes, chunk.rotated, chunk.length)
            (folder / f"{pack.path.stem}.seed").write_bytes(small(head + pack.stored(chunk)))
            codings.add(chunk.coding)
    assert codings == {ZSTD, NARROW, FAST}
    text = b"deflated text " * 20
    (folder / "deflate.seed").write_bytes(struct.pack("<BBBI", DEFLATE, 1, 0, len(text)) + zlib.compress(text)[2:-4])


def write_checkpoints(folder):
    """Each as a zip of its files."""
    arrays = weights(2, 3, 4)
    folder.mkdir()
    run("convert", write_safetensors(folder / "model", arrays), folder / "model.gguf", "-o", "set=name:x")
    run("extract", folder / "model.gguf", ".", folder / "tree", "-o", "set=count:1,set=list:[0.5]")
    steps = [
        folder / "tree",
        write_dcp(folder / "dcp", arrays | {"step": 7}, (2, 2)),
        write_dcp(folder / "zstd", arrays, zstd=True, by_rank=True),
        write_dcp_safetensors(folder / "safetensors", arrays),
        *(
            write_orbax(folder / f"orbax-{ocdbt}-{version}", arrays | {"name": "x"}, 2, version, ocdbt, compress=ocdbt)
            for ocdbt in (False, True)
            for version in (2, 3)
        ),
        write_by_rank(folder / "by-rank", arrays | {"plain": np.array(1)}, (2, 2)),
        *(
            write_zero(folder / str(n), [arrays], n, 2, {"f": np.ones(3, "f2")}, {"b": np.ones(1, "f2")})
            for n in (2, 3)
        ),
    ]
    for number, step in enumerate(steps):
        with zipfile.ZipFile(folder / f"{number}.zip", "w") as archive:
            for path in filter(Path.is_file, step.rglob("*")):
                archive.write(path, path.relative_to(step))
        small((folder / f"{number}.zip").read_bytes())


def write_databases(folder):
    """As the target reads them: an OCDBT manifest, a mark, and the data file."""
    for compress in (False, True):
        tree = write_orbax(folder / str(compress), {"w": np.ones((9, 40), "f4")}, 3, compress=compress)
        files = [(tree / name).read_bytes() for name in ("manifest.ocdbt", "ocdbt.process_0/d/0")]
        (folder / f"{compress}.seed").write_bytes(small(b"NEXTFILE".join(files)))


TEXTS = [
    '[{"type":"file","path":"a/m","size":1,"oid":"1","lfs":{"oid":"%s"}},{"type":"directory","path":"a"}]' % ("a" * 64),
    "<ListBucketResult><Contents><Key>a/m</Key><Size>1</Size></Contents><CommonPrefixes><Prefix>a/</Prefix>"
    "</CommonPrefixes><IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken></ListBucketResult>",
    'cache=all,memory=1.5G,threads=2,views=npy+f32,umask=027,rename=a\\:b:c,set=k:v\\,w,dequantize=f16,context="a,b"',
    "[default]\nregion = x\ns3 =\n  endpoint_url = y\n",
    "hf://datasets/org/repo@refs/pr/1/a",
]


def write_ours(folder):
    for number, text in enumerate(TEXTS):
        (folder / f"text{number}").write_text(text)
    variants = [{"runner": "mlx", "digest": "sha256:" + "0" * 64}, {"runner": "ggml", "layers": []}]
    (folder / "ollama-list").write_text(json.dumps({"manifests": variants}))
    write_ollama(folder / "ollama", "a/b/c/d", [("model", b"1"), ("json", b"{}", "a/config.json"), ("model", b"2")])
    write_checkpoints(folder / "checkpoints")
    write_databases(folder / "databases")
    for scheme in [*SCHEMES, comfyui, kohya, modelopt_compressed_int4]:
        tensors, settings, _ = scheme(8, 64)
        write_quantised(folder / scheme.__name__, tensors, None, {"config.json": json.dumps(config_of(settings))})
    write_packs(folder / "packs")
    write_differences(folder / "differences")
    write_predictions(folder / "predictions")
    write_chunks(folder / "chunks")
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
        tests = [PROJECT / "tests/formats", PROJECT / "tests/derive/test_quantised_variants.py"]
        subprocess.run([sys.executable, "-m", "pytest", *tests, *keep_files], stdout=subprocess.DEVNULL)
        write_ours(Path(scratch))
        for path in Path(scratch).rglob("*"):
            if path.is_file() and 0 < path.stat().st_size <= LARGEST:
                for content in contents(path):
                    (destination / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
