"""Real weights in every form that the benchmark reads. Each is made once and kept."""

import ctypes
import json
import shutil
import struct
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

FOLDER = Path("build/bench").absolute()
GPT2, MINILM, SMOL = (
    "openai-community/gpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)


def made(name: str, make: Callable[[Path], object]) -> Path:
    path, done = FOLDER / name, FOLDER / f".{name}.done"
    if not done.exists():
        print(f"making {name}", file=sys.stderr)
        FOLDER.mkdir(parents=True, exist_ok=True)
        run("rm", "-rf", path)
        make(path)
        done.touch()
    return path


def remade(name: str, make: Callable[[Path], object]) -> Path:
    """For a pack, which must come from the program that is measured: it is made again after each new build."""
    done = FOLDER / f".{name}.done"
    if done.exists() and done.stat().st_mtime < Path(str(shutil.which("tensormount"))).stat().st_mtime:
        done.unlink()
    return made(name, make)


def size_of(name: str, make: Callable[[Path], object]) -> int:
    """The size of a file that is not needed otherwise. Only the number is kept, to save disk space."""

    def measure(path: Path) -> None:
        file = FOLDER / name
        file.unlink(missing_ok=True)
        make(file)
        path.write_text(str(file.stat().st_size))
        file.unlink()

    return int(made(f"{name}.size", measure).read_text())


def snapshot(model: str) -> Path:
    patterns = ["model.safetensors", "config.json", "generation_config.json", "tokenizer*", "vocab.*", "merges.txt"]
    path = made(model.split("/")[1], lambda link: link.symlink_to(snapshot_download(model, allow_patterns=patterns)))
    return path.resolve()


def weights(kind: str) -> Path:
    """Over 500 MB, from two models. gpt2's twelve equal masks are left out, since they would flatter a pack."""

    def make(path: Path) -> None:
        tensors = {}
        for model in (GPT2, MINILM if kind == "f32" else SMOL):
            for name, tensor in load_file(snapshot(model) / "model.safetensors").items():
                if tensor.is_floating_point() and not name.endswith(".attn.bias"):
                    tensors[name] = tensor.to(torch.float32 if kind == "f32" else torch.bfloat16)
        save_file(tensors, path)

    return made(f"{kind}.safetensors", make)


def extracted(source: Path, folder: str = "tensors") -> Path:
    name = f"{source.name}.{Path(folder).name}"
    return made(name, lambda path: run("tensormount", "extract", source, folder, path, "-o", "cache=off"))


def converted(target: str, *flags: str) -> Path:
    name = "".join([f"f32.{target}", *flags])
    return made(name, lambda path: run("tensormount", "convert", weights("f32"), path, "--to", target, *flags))


def packed(source: Path) -> Path:
    return remade(f"{source.name}.tmpack", lambda path: run("tensormount", "pack", source, path))


def squashed(files: Path, codec: str = "zstd") -> Path:
    options = ["-comp", codec, "-Xcompression-level", "3", "-b", "1M"]
    return made(f"{files.name}.{codec}.squashfs", lambda path: run("mksquashfs", files, path, *options))


def alone(file: Path, name: str = "") -> Path:
    """A folder that holds only that file."""

    def make(folder: Path) -> None:
        folder.mkdir()
        (folder / (name or file.name)).hardlink_to(file)

    return made(f"{file.name}.alone", make)


def gzipped(file: Path) -> Path:
    return made(f"{file.name}.gz", lambda path: run("sh", "-c", 'gzip -1 <"$0" >"$1"', file, path))


def npz() -> Path:
    """As numpy.savez_compressed writes it, but with a file type in each mode, without which fuse-zip fails."""

    def make(path: Path) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, tensor in sorted(load_file(weights("f32")).items()):
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, tensor.numpy())
                archive.getinfo(f"{name}.npy").external_attr = 0o100644 << 16

    return made("f32.npz", make)


def q4_k() -> Path:
    """The F32 weights, quantised by ggml itself."""

    def make(path: Path) -> None:
        quantize = ctypes.CDLL(f"{sys.prefix}/lib/libggml-base.so").ggml_quantize_chunk
        quantize.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p]
        kind = gguf.GGMLQuantizationType.Q4_K
        values, size = gguf.GGML_QUANT_SIZES[kind]
        writer = gguf.GGUFWriter(path, "none")
        for name, tensor in load_file(weights("f32")).items():
            if tensor.numel() % values == 0:
                blocks = np.empty((tensor.numel() // values, size), "u1")
                quantize(kind, tensor.data_ptr(), blocks.ctypes.data, 0, len(blocks), values, None)
                writer.add_tensor(name, blocks, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    return made("q4_k.gguf", make)


def many_tensors(count: int) -> Path:
    def make(path: Path) -> None:
        names = (f"model.layers.{i // 1000}.mlp.experts.{i % 1000}.down_proj.weight" for i in range(count))
        header = {
            name: {"dtype": "F32", "shape": [4, 4], "data_offsets": [64 * i, 64 * i + 64]}
            for i, name in enumerate(names)
        }
        text = json.dumps(header, separators=(",", ":")).encode()
        path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(64 * count))

    return made(f"{count}.safetensors", make)
