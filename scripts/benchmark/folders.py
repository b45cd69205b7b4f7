"""Work in a shrunk folder, against the same in a plain one."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from benchmark import inputs
from benchmark.case import PLAIN_FUSE, Case, Measure, seconds
from benchmark.inputs import FOLDER, run
from benchmark.loading import NAME, model_folder
from benchmark.reading import CACHE, Mount, checked_rate, ours, preload, read, timed

WORK = FOLDER / "folders"
RUN, STORE = WORK / "run", WORK / "store"


def shrink(*flags: str) -> None:
    command = ["tensormount", "shrink", str(RUN), "--store", str(STORE), "-o", f"cache_dir={CACHE}", *flags]
    subprocess.run(command, capture_output=True, check=True)


@contextmanager
def empty_folder(is_shrunk: bool = True, when: str = "--once") -> Iterator[None]:
    RUN.mkdir(parents=True)
    try:
        if is_shrunk:
            shrink(when)
        yield
    finally:
        if is_shrunk:
            run("tensormount", "store", "unmount", "--store", STORE)
        shutil.rmtree(WORK)


def saving(save: Callable[[dict[str, torch.Tensor], Path], object], is_shrunk: bool) -> float:
    tensors = {name: tensor.clone() for name, tensor in load_file(model_folder() / NAME).items()}
    with empty_folder(is_shrunk):
        return seconds(lambda: save(tensors, RUN / "saved"))


def write_small_files(count: int) -> None:
    for number in range(count):
        if number % 1000 == 0:
            (RUN / str(number // 1000)).mkdir()
        (RUN / str(number // 1000) / str(number)).write_bytes(bytes(4096))


def small_files(is_shrunk: bool) -> float:
    def make_read_and_delete() -> None:
        write_small_files(2000)
        for path in list(RUN.glob("*/*")):
            assert len(path.read_bytes()) == 4096
            path.unlink()

    with empty_folder(is_shrunk):
        return seconds(make_read_and_delete)


def checkpoint(step: int) -> dict[str, torch.Tensor]:
    """Of a run in which each step is a little further from the start."""
    start = torch.randn(8, 1024, 512, generator=torch.Generator().manual_seed(0)) / 50
    change = torch.randn(8, 1024, 512, generator=torch.Generator().manual_seed(step)) * 1e-6
    return {str(layer): weight.bfloat16() for layer, weight in enumerate(start * (1 + step * 1e-4) + change)}


def one_more_checkpoint(count: int, named: str) -> float:
    """Into a run that is kept between rounds. `named` is what `shrink` is given, in the run."""
    folder, store = FOLDER / f"run-of-{count}", FOLDER / f"store-of-{count}"

    def add(step: int) -> None:
        (folder / f"step-{step}").mkdir(parents=True)
        save_file(checkpoint(step), folder / f"step-{step}/model.safetensors")

    def shrink_run(path: Path = folder) -> None:
        subprocess.run(["tensormount", "shrink", path, "--store", store, "--once"], capture_output=True, check=True)

    folder.mkdir(exist_ok=True)
    shrink_run()
    try:
        for step in range(len(os.listdir(folder)), count):
            add(step)
            if step % 100 == 99:
                shrink_run()
        step = len(os.listdir(folder))
        add(step)
        time.sleep(3)  # The packer looks over the whole store when it starts.
        return seconds(lambda: shrink_run(folder / named.format(step)))
    finally:
        run("tensormount", "store", "unmount", "--store", store)


def training(is_shrunk: bool) -> float:
    def train() -> None:
        torch.manual_seed(0)
        network = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
        optimizer = torch.optim.AdamW(network.parameters(), lr=1e-5)
        for step in range(1, 201):
            optimizer.zero_grad()
            network(torch.randn(128, 1024)).square().mean().backward()
            optimizer.step()
            if step % 40 == 0:
                save_file(network.state_dict(), RUN / f"{step}.safetensors")

    with empty_folder(is_shrunk, "--after=0"):
        return seconds(train)


def reading(is_packed: bool) -> float:
    with empty_folder():
        shutil.copy(model_folder() / NAME, RUN)
        if is_packed:
            shrink()
        for command in ["unmount", "mount"]:
            run("tensormount", "store", command, "--store", STORE)
        preload(STORE)
        return checked_rate({RUN / NAME: model_folder() / NAME}, read)


def daemon_memory() -> float:
    with empty_folder():
        write_small_files(100_000)
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_ours = os.fsencode(STORE) in (process / "cmdline").read_bytes()
                if is_ours and any(link.readlink() == Path("/dev/fuse") for link in (process / "fd").iterdir()):
                    return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    raise AssertionError("there is no daemon")


def folder_cases() -> list[Case]:
    def against_plain(name: str, measure: Callable[[bool], float], target: float) -> Case:
        return Case(name, partial(measure, True), "s", {"a plain folder": partial(measure, False)}, target)

    def against_shorter_run(name: str, named: str) -> Case:
        shorter: dict[str, Measure] = {"a run of 200": partial(one_more_checkpoint, 200, named)}
        return Case(name, partial(one_more_checkpoint, 2000, named), "s", shorter, 1.25)

    model = model_folder()
    ceiling = timed(Mount(("ceiling", model), model), read)
    pack = timed(ours(inputs.packed(model), model, "", "files/{}"), read)
    return [
        against_plain("save_file", partial(saving, save_file), 1.6),
        against_plain("torch.save", partial(saving, torch.save), 1.6),
        against_plain("creating, reading and deleting 2,000 small files", small_files, 5),
        against_plain("training while its checkpoints are shrunk", training, 1.05),
        Case("reading a file that is not shrunk", partial(reading, False), "GB/s", {PLAIN_FUSE: ceiling}, 0.9),
        Case("reading a shrunk file", partial(reading, True), "GB/s", {"a mount of its pack": pack}, 0.95),
        against_shorter_run("shrinking a new checkpoint in a run of 2,000, given its path", "step-{}"),
        against_shorter_run("shrinking a new checkpoint in a run of 2,000, given the run's path", ""),
        Case("the daemon's peak memory, with 100,000 files", daemon_memory, "MiB", {}, 300),
    ]
