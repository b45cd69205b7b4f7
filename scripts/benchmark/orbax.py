"""Converting an Orbax checkpoint, against restoring it with Orbax and saving it as safetensors."""

import subprocess
from functools import partial
from pathlib import Path

from benchmark.case import Case, Measure, seconds
from benchmark.checkpoints import JOINED, convert_command, convert_memory, prepare
from benchmark.inputs import made, run

PYTHON = "build/frameworks/bin/python"
MEBIBYTES = 256
# A quarter is one matrix that is not sharded, and so is one long zstd frame. The others are cut into rows or columns.
SAVE_SCRIPT = """
import sys
import jax, numpy as np, orbax.checkpoint as ocp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
jax.config.update("jax_num_cpu_devices", 4)
folder, mebibytes, version = sys.argv[1], int(sys.argv[2]), sys.argv[3]
mesh, random = Mesh(np.array(jax.devices()), ("x",)), np.random.default_rng(0)
def matrix(rows):
    return random.standard_normal((rows, 2048), "f4") * np.float32(0.02)
cuts = [NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["x"], [None, "x"])]
layers = [jax.device_put(matrix(2048), cuts[number % 2]) for number in range(mebibytes * 3 // 4 // 16)]
tree = {"embedding": matrix(mebibytes // 4 * 128), "layers": layers}
ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_zarr3=version == "3")).save(folder, tree)
"""
# It times only the calls, and so not the start of Python and its imports.
RESTORE_SCRIPT = """
import os, sys, time
import jax, numpy as np, orbax.checkpoint as ocp
from safetensors.numpy import save_file
start = time.perf_counter()
checkpointer = ocp.PyTreeCheckpointer()
leaves = checkpointer.metadata(sys.argv[1]).item_metadata.tree
as_numpy = jax.tree.map(lambda leaf: ocp.RestoreArgs(restore_type=np.ndarray), leaves)
tree = checkpointer.restore(sys.argv[1], restore_args=as_numpy)
save_file({jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}, sys.argv[2])
os.sync()
print(time.perf_counter() - start)
"""


def save(mebibytes: int, version: int, folder: Path) -> None:
    run(PYTHON, "-c", SAVE_SCRIPT, folder.absolute(), mebibytes, version)


def convert_rate(folder: Path, mebibytes: int) -> float:
    prepare(folder)
    return mebibytes * 2**20 / 1e9 / seconds(lambda: run(*convert_command(folder)))


def orbax_rate(folder: Path, mebibytes: int) -> float:
    prepare(folder)
    output: list[bytes] = []
    command = [PYTHON, "-c", RESTORE_SCRIPT, str(folder.absolute()), str(JOINED)]
    seconds(lambda: output.append(subprocess.run(command, capture_output=True, check=True).stdout))
    return mebibytes * 2**20 / 1e9 / float(output[0].split()[-1])


def orbax_cases() -> list[Case]:
    cases, folders = [], []
    for mebibytes, version in [(MEBIBYTES, 2), (MEBIBYTES, 3), (10 * MEBIBYTES, 2)]:
        folder = made(f"orbax-{mebibytes}-{version}", partial(save, mebibytes, version))
        peers: dict[str, Measure] = {"Orbax and safetensors": partial(orbax_rate, folder, mebibytes)}
        name = f"converting {mebibytes} MiB of Orbax in Zarr {version}"
        cases.append(Case(name, partial(convert_rate, folder, mebibytes), "GB/s", peers, 1))
        folders.append(folder)
    return [*cases, Case("peak memory of those conversions", partial(convert_memory, folders), "MiB", {}, 300)]
