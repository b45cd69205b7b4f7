"""A model's own file, read from a pack as a loader reads it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmark import inputs
from benchmark.case import PLAIN_FUSE, Case, Measure, seconds
from benchmark.inputs import FOLDER, made, remade, run, weights
from benchmark.reading import (
    CACHE,
    POINT,
    Command,
    Mount,
    Reader,
    mounted,
    ours,
    preload,
    rate,
    read,
    read_16_parts_at_once,
    read_directly,
    timed,
    touch_mapped,
)

NAME = "model.safetensors"
DISK_RATE = 300_000_000


def model_folder(kind: str = "bf16") -> Path:
    def make(path: Path) -> None:
        path.mkdir()
        shutil.copy(weights(kind), path / NAME)

    return made("model" if kind == "bf16" else f"{kind}-model", make)


def evict(path: Path) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def slow_disk() -> Iterator[None]:
    """Limits this process, and those that it starts, by a control group of its own."""
    number = FOLDER.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    disk = ((device.parent if (device / "partition").exists() else device) / "dev").read_text().strip()
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "blkio" in groups:
        home = Path(f"/sys/fs/cgroup/blkio{groups['blkio']}")
        group, setting, limit = home / "tensormount-bench", "blkio.throttle.read_bps_device", f"{disk} {DISK_RATE}"
    else:
        home = Path(f"/sys/fs/cgroup{groups['']}")
        group, setting, limit = Path("/sys/fs/cgroup/tensormount-bench"), "io.max", f"{disk} rbps={DISK_RATE}"
    group.mkdir(exist_ok=True)
    (group / setting).write_text(limit)
    (group / "cgroup.procs").write_text("0")
    try:
        yield
    finally:
        (home / "cgroup.procs").write_text("0")
        group.rmdir()


def cold_mount(mount: Mount) -> float:
    with slow_disk():
        return rate(mount, read, evict)


def cold_file(file: Path) -> float:
    evict(file)
    with slow_disk():
        return file.stat().st_size / 1e9 / seconds(lambda: read([file]))


def load_and_run(command: Command, folder: str) -> float:
    def work() -> None:
        model = AutoModelForCausalLM.from_pretrained(POINT / folder, dtype="auto")
        with torch.no_grad():
            model(torch.arange(8)[None])

    run("rm", "-rf", CACHE)
    preload(Path(str(command[1])))
    with mounted(command):
        return seconds(work)


def loading_cases() -> list[Case]:
    model, smol = model_folder(), inputs.snapshot(inputs.SMOL)
    pack = ours(inputs.packed(model), model, "", "files/{}")
    direct = ours(inputs.packed(model), model, "direct_io", "files/{}")
    lmz_store = made("model.lmz", lambda path: run("lmz", "add", "-q", "--store", path, model))
    ceiling = Mount(("ceiling", model), model)
    smallest = remade("smallest.tmpack", lambda path: run("tensormount", "pack", "--smallest", model, path))
    f32 = model_folder("f32")
    f32_pack, f32_ceiling = ours(inputs.packed(f32), f32, "", "files/{}"), Mount(("ceiling", f32), f32)
    compressed = {
        "squashfuse_ll": Mount(("squashfuse_ll", inputs.squashed(model)), model),
        "lmz": Mount(("lmz", "mount", "--verify", "--daemon", "--store", lmz_store), model, "model/{}"),
    }

    def against(mounts: dict[str, Mount], reader: Reader) -> dict[str, Measure]:
        return {name: timed(mount, reader) for name, mount in mounts.items()}

    def case(name: str, measure: Measure, peers: dict[str, Measure], target: float | None) -> Case:
        return Case(name, measure, "GB/s", peers, target)

    own, buffered = against({"one reader": pack}, read), against({PLAIN_FUSE: ceiling}, read)
    return [
        case("read", timed(pack, read), against(compressed, read), 3),
        case("read", timed(pack, read), buffered, 0.85),
        case("mmap", timed(pack, touch_mapped), against(compressed, touch_mapped), None),
        case("mmap", timed(pack, touch_mapped), against({PLAIN_FUSE: ceiling}, touch_mapped), 0.9),
        case("read, mounted with -o direct_io", timed(direct, read), buffered, 1.1),
        case("read, opened with O_DIRECT", timed(pack, read_directly), buffered, 1),
        case("read, F32 weights", timed(f32_pack, read), against({PLAIN_FUSE: f32_ceiling}, read), 0.85),
        case("read, packed with --smallest", timed(ours(smallest, model, "", "files/{}"), read), buffered, None),
        case(
            "read, mounted with -o verify=sha256",
            timed(ours(inputs.packed(model), model, "verify=sha256", "files/{}"), read),
            buffered,
            None,
        ),
        case("16 readers at distant offsets", timed(pack, read_16_parts_at_once), own, 0.95),
        case(
            "read, from a 300 MB/s disk",
            partial(cold_mount, pack),
            {"the plain file, without FUSE": partial(cold_file, model / NAME)},
            1.35,
        ),
        Case(
            "from_pretrained and a forward pass",
            partial(load_and_run, ours(inputs.packed(smol), smol).command, "files"),
            "s",
            {PLAIN_FUSE: partial(load_and_run, ("ceiling", smol), "")},
            1.1,
        ),
    ]
