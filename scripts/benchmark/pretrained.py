"""from_pretrained and save_file, against the same work with plain files."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import tensormount
import torch
from transformers import AutoModelForCausalLM

from benchmark import inputs
from benchmark.case import Case, seconds
from benchmark.families import SMOL_BASE
from benchmark.inputs import FOLDER, made, weights
from benchmark.library import Tensors, load_copies
from benchmark.loading import evict, slow_disk
from benchmark.reading import preload
from benchmark.training import train

Loader = Callable[[Path], Any]
SAVED, PLAIN = FOLDER / "saved.tmpack", FOLDER / "saved.safetensors"
MEMORY_MIB = 64

# It prints the peak of the last line, beyond what was in use before it.
PEAK = """
import sys, safetensors.torch, tensormount, torch
from transformers import AutoModelForCausalLM as Model, LlamaForCausalLM
def kib(field): return int(open("/proc/self/status").read().split(field)[1].split()[0])
torch.set_grad_enabled(False)
{prepare}
open("/proc/self/clear_refs", "w").write("5")
before = kib("VmRSS:")
{work}
print((kib("VmHWM:") - before) / 1024)
"""


def peak(work: str, prepare: str = "") -> float:
    return float(subprocess.check_output([sys.executable, "-c", PEAK.format(prepare=prepare, work=work)]))


def files_of(source: Path) -> list[Path]:
    return [file for file in source.iterdir() if file.is_file()] if source.is_dir() else [source]


def load_and_run(load: Loader, source: Path) -> float:
    kept = []  # Freeing the model is not timed.

    def work() -> None:
        kept.append(load(source))
        with torch.no_grad():
            kept[0](torch.arange(8)[None])

    return seconds(work)


def from_page_cache(load: Loader, source: Path) -> float:
    preload(source)
    return load_and_run(load, source)


def from_slow_disk(load: Loader, source: Path) -> float:
    for file in files_of(source):
        evict(file)
    with slow_disk():
        return load_and_run(load, source)


def saving(save: Callable[[Tensors], object]) -> float:
    tensors = load_copies(weights("bf16"))
    for path in (SAVED, PLAIN):
        path.unlink(missing_ok=True)
    os.sync()
    taken = seconds(lambda: save(tensors))
    if not tensormount.diff(SAVED, weights("bf16"), ignore_metadata=True).equal:
        raise AssertionError("wrong values were saved")
    return weights("bf16").stat().st_size / 1e9 / taken


def save_then_pack(tensors: Tensors) -> None:
    safetensors.torch.save_file(tensors, PLAIN)
    tensormount.pack(PLAIN, SAVED, progress=False)


def share_of_a_step() -> float:
    run = made("two-steps", lambda path: train(inputs.snapshot(SMOL_BASE), path, [20, 21]))
    before, after = (safetensors.torch.load_file(run / f"step-{step}/model.safetensors") for step in (20, 21))
    step = FOLDER / "step.tmpack"
    step.unlink(missing_ok=True)
    tensormount.save_file(before, SAVED, progress=False)
    packed = tensormount.save_file(after, step, base=SAVED, progress=False)
    step.unlink()
    return 100 * packed.stored_bytes / packed.bytes


def pretrained_cases() -> list[Case]:
    folder = inputs.snapshot(inputs.SMOL)
    pack = inputs.packed(folder)
    ours, plain = partial(tensormount.from_pretrained, AutoModelForCausalLM), AutoModelForCausalLM.from_pretrained

    def loading(name: str, measure: Callable[[Loader, Path], float], target: float) -> Case:
        peers: dict[str, Callable[[], float]] = {"the plain folder": partial(measure, plain, folder)}
        return Case(f"from_pretrained and a forward pass, {name}", partial(measure, ours, pack), "s", peers, target)

    forward = "(torch.arange(8)[None])"
    our_load = f"tensormount.from_pretrained(Model, {str(pack)!r}, options='memory={MEMORY_MIB}M'){forward}"
    plain_load = f"Model.from_pretrained({str(folder)!r}){forward}"
    copies = f"tensors = tensormount.load_file({str(weights('bf16'))!r})"
    our_save = f"tensormount.save_file(tensors, {str(SAVED)!r}, memory='{MEMORY_MIB}M')"
    return [
        loading("from the page cache", from_page_cache, 1.15),
        loading("from a 300 MB/s disk", from_slow_disk, 0.75),
        Case(
            f"extra memory for from_pretrained, with memory={MEMORY_MIB}M",
            lambda: peak(our_load) - peak(plain_load),
            "MiB",
            {},
            MEMORY_MIB,
        ),
        Case(
            "save_file, BF16",
            partial(saving, partial(tensormount.save_file, filename=SAVED, progress=False)),
            "GB/s",
            {"safetensors, then pack": partial(saving, save_then_pack)},
            2,
        ),
        Case(
            f"extra memory for save_file, with memory={MEMORY_MIB}M",
            partial(peak, our_save, copies),
            "MiB",
            {},
            MEMORY_MIB,
        ),
        Case("size of a training step, saved with the step before as its base", share_of_a_step, "%", {}, 5),
    ]
