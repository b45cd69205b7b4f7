"""Loading a whole model into PyTorch in the caller's process."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors.torch
import tensormount
import torch
import zipnn
from zipnn.util_safetensors import build_compressed_tensor_info, set_compressed_tensors_metadata

from benchmark import inputs
from benchmark.case import THREADS, Case, seconds
from benchmark.inputs import weights
from benchmark.reading import POINT, mounted, preload

Tensors = dict[str, torch.Tensor]
Loader = Callable[[Path], Tensors]

PEAK = """
import sys, tensormount.numpy
def kib(field): return int(open("/proc/self/status").read().split(field)[1].split()[0])
before = kib("VmRSS:")
result = sum(array.nbytes for array in tensormount.numpy.load_file(sys.argv[1], memory="64M").values())
print((kib("VmHWM:") - before) / 1024 - result / 2**20)
"""


def loading(load: Loader, path: Path) -> float:
    """Every byte is touched, since a mapping that is not read costs nothing."""
    sums, kept = dict[str, int](), []

    def total(tensors: Tensors) -> dict[str, int]:
        return {name: int(one.reshape(-1).view(torch.int64).sum()) for name, one in tensors.items()}

    def work() -> None:
        kept.append(load(path))  # Freeing them is not timed.
        sums.update(total(kept[0]))

    taken = seconds(work)
    if sums != total(safetensors.torch.load_file(weights("bf16"))):
        raise AssertionError(f"wrong values were loaded from {path}")
    return weights("bf16").stat().st_size / 1e9 / taken


def from_file(load: Loader, path: Path) -> float:
    preload(path)
    return loading(load, path)


def through_a_mount(pack: Path) -> float:
    preload(pack)
    with mounted(("tensormount", pack, "-o", "cache=off")):
        return loading(safetensors.torch.load_file, POINT / "files/bf16.safetensors")


def load_copies(path: Path) -> Tensors:
    return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}


def zipnn_save(path: Path) -> None:
    """As its zipnn_compress_safetensors script does."""
    stored, described, metadata = {}, {}, {"format": "pt"}
    for name, tensor in load_copies(weights("bf16")).items():
        described[name] = build_compressed_tensor_info(tensor)
        coder = zipnn.ZipNN(input_format="torch", bytearray_dtype=tensor.dtype, method="HUFFMAN", threads=THREADS)
        stored[name] = torch.frombuffer(bytearray(coder.compress(tensor)), dtype=torch.uint8)
    set_compressed_tensors_metadata(described, metadata)
    safetensors.torch.save_file(stored, path, metadata)


def zipnn_load(path: Path) -> Tensors:
    with zipnn.zipnn.SafeOpen(str(path), "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def beyond_the_result(pack: Path) -> float:
    return float(subprocess.check_output([sys.executable, "-c", PEAK, pack]))


def library_cases() -> list[Case]:
    plain, pack = weights("bf16"), inputs.packed(weights("bf16"))
    our_pack, our_plain = (partial(from_file, tensormount.load_file, path) for path in (pack, plain))
    rival = partial(from_file, zipnn_load, inputs.made("bf16.znn.safetensors", zipnn_save))
    mapped, copied = (partial(from_file, load, plain) for load in (safetensors.torch.load_file, load_copies))
    return [
        Case(
            "load_file of a pack",
            our_pack,
            "GB/s",
            {"safetensors through a mount": partial(through_a_mount, pack)},
            1.5,
        ),
        Case("load_file of a pack", our_pack, "GB/s", {"zipnn": rival}, 2.5),
        Case("load_file of a plain file", our_plain, "GB/s", {"safetensors": mapped}, 0.95),
        Case("load_file of a plain file", our_plain, "GB/s", {"safetensors, then clone()": copied}, 0.95),
        Case("extra memory for load_file, with memory=64M", partial(beyond_the_result, pack), "MiB", {}, 64),
    ]
