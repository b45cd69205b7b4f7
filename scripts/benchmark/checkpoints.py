"""Joining a distributed checkpoint, against the trainers' own scripts."""

import os
import pickle
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import torch
from support.trainers import launch, save_layers, save_with_zero
from torch.distributed.checkpoint import metadata as dcp
from torch.distributed.checkpoint.filesystem import _StorageInfo

from benchmark.case import Case, Measure, seconds
from benchmark.inputs import FOLDER, made, run
from benchmark.reading import POINT, mounted, preload, settle

JOINED = FOLDER / "joined"
LAYERS = 64  # Of 4 MiB each.
# Each times only the call, and so not the start of Python and its imports.
DCP_SCRIPT = "from torch.distributed.checkpoint.format_utils import dcp_to_torch_save as join"
ZERO_SCRIPT = """
from functools import partial
from deepspeed.utils.zero_to_fp32 import convert_zero_checkpoint_to_fp32_state_dict
join = partial(convert_zero_checkpoint_to_fp32_state_dict, safe_serialization=True)
"""
TIMING = """
import os, sys, time
start = time.perf_counter()
join(*sys.argv[1:])
os.sync()
print(time.perf_counter() - start)
"""


def prepare(folder: Path) -> None:
    run("rm", "-rf", JOINED)
    for path in [folder, *folder.glob("global_step*")]:
        preload(path)


def convert_command(folder: Path) -> list[object]:
    return ["tensormount", "convert", folder, JOINED, "--to", "safetensors", "-o", "cache=off"]


def convert_rate(folder: Path, layers: int) -> float:
    prepare(folder)
    return layers * 4 * 2**20 / 1e9 / seconds(lambda: run(*convert_command(folder)))


def script_rate(script: str, folder: Path, layers: int) -> float:
    prepare(folder)
    output: list[bytes] = []
    command = [sys.executable, "-c", script + TIMING, str(folder), str(JOINED)]
    environment = os.environ | {"DS_ACCELERATOR": "cpu"}
    seconds(lambda: output.append(subprocess.run(command, capture_output=True, check=True, env=environment).stdout))
    return layers * 4 * 2**20 / 1e9 / float(output[0].split()[-1])


def convert_memory(folders: list[Path]) -> float:
    peaks = []
    for folder in folders:
        prepare(folder)
        command = list(map(str, ["time", "-f", "%M", *convert_command(folder)]))
        peaks.append(int(subprocess.run(command, capture_output=True, check=True).stderr.split()[-1]) / 1024)
    return max(peaks)


def sparse_checkpoint(folder: Path, tensors: int = 1000, ranks: int = 1000, rows: int = 171) -> None:
    """PyTorch's own classes describe it. Its files are holes."""
    length = rows * 1024 * 4 + 1577
    items: dict[str, dcp.TensorStorageMetadata | dcp.BytesStorageMetadata] = {}
    storage = {}
    for number in range(tensors):
        name = f"model.layers.{number}.mlp.down_proj.weight"
        chunks = [
            dcp.ChunkStorageMetadata(torch.Size([rank * rows, 0]), torch.Size([rows, 1024])) for rank in range(ranks)
        ]
        items[name] = dcp.TensorStorageMetadata(
            dcp.TensorProperties(torch.float32), torch.Size([ranks * rows, 1024]), chunks
        )
    for rank in range(ranks):
        for number, name in enumerate(items):
            index = dcp.MetadataIndex(name, torch.Size([rank * rows, 0]), rank)
            storage[index] = _StorageInfo(f"__{rank}_0.distcp", number * length, length)
    folder.mkdir()
    (folder / ".metadata").write_bytes(pickle.dumps(dcp.Metadata(items, storage_data=storage)))
    for rank in range(ranks):
        with open(folder / f"__{rank}_0.distcp", "wb") as file:
            file.truncate(tensors * length)


def mount_seconds(folder: Path) -> float:
    preload(folder / ".metadata")
    settle()
    start = time.perf_counter()
    with mounted(("tensormount", folder)):
        assert len(os.listdir(POINT / "tensors")) == 1000
        return time.perf_counter() - start


def checkpoint_cases() -> list[Case]:
    cases, folders = [], []
    for layers in (LAYERS, 10 * LAYERS):
        sharded = made(f"dcp-{layers}", partial(launch, 4, save_layers, arguments=[layers]))
        zero = made(f"zero-{layers}", partial(launch, 2, save_with_zero, arguments=["3", layers])) / "stage-3"
        for kind, folder, name, script in [
            ("DCP", sharded, "dcp_to_torch_save", DCP_SCRIPT),
            ("ZeRO 3", zero, "zero_to_fp32", ZERO_SCRIPT),
        ]:
            peers: dict[str, Measure] = {name: partial(script_rate, script, folder, layers)}
            cases.append(
                Case(f"converting {4 * layers} MiB of {kind}", partial(convert_rate, folder, layers), "GB/s", peers, 2)
            )
            folders.append(folder)
    return [
        *cases,
        Case("peak memory of those conversions", partial(convert_memory, folders), "MiB", {}, 300),
        Case(
            "mounting a DCP checkpoint of a million records",
            partial(mount_seconds, made("sparse-dcp", sparse_checkpoint)),
            "s",
            {},
            3,
        ),
    ]
