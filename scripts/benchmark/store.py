"""`shrink`: what it saves, and what that takes."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from benchmark import inputs
from benchmark.case import Case, Measure, seconds
from benchmark.families import SMOL_BASE, training_run
from benchmark.form_inputs import DISTILGPT2
from benchmark.inputs import FOLDER, made, run
from benchmark.training import train_classifier, train_language_model

WORK = FOLDER / "shrunk"
MODELS, STORE, CACHE = WORK / "models", WORK / "store", WORK / "cache"


def shrink_command(*flags: str) -> list[str]:
    return ["tensormount", "shrink", str(MODELS), "--store", str(STORE), "-o", f"cache_dir={CACHE}", "--json", *flags]


def shrink(*flags: str) -> Any:
    return json.loads(subprocess.run(shrink_command(*flags), capture_output=True, check=True).stdout)


def disk_use(path: Path) -> int:
    return int(subprocess.check_output(["du", "-sB1", path]).split()[0])


def clean_up() -> None:
    if STORE.exists():
        run("tensormount", "store", "unmount", "--store", STORE)
    shutil.rmtree(WORK)


@contextmanager
def copied(folder: Path) -> Iterator[int]:
    """To MODELS, with no store yet. Yields its size."""
    shutil.copytree(folder, MODELS)
    try:
        yield disk_use(MODELS)
    finally:
        clean_up()


@cache
def outcome(folder: Path) -> dict[str, float]:
    with copied(folder) as before:
        estimate = shrink("--dry-run")["disk_bytes_after"]
        usage = subprocess.run(["time", "-f", "%M", *shrink_command()], capture_output=True, check=True).stderr
        after = sum(disk_use(path) for path in (STORE, CACHE) if path.exists())
        return {
            "share": 100 * after / before,
            "error": 100 * abs(estimate - after) / before,
            "memory": int(usage.split()[-1]) / 1024,
        }


def shrink_seconds(folder: Path, *flags: str) -> float:
    with copied(folder):
        return seconds(lambda: shrink(*flags))


def shrink_rate(folder: Path) -> float:
    return disk_use(folder) / 1e9 / shrink_seconds(folder)


def pack_rate(folder: Path) -> float:
    with copied(folder) as size:
        return size / 1e9 / seconds(lambda: run("tensormount", "pack", MODELS, WORK / "p.tmpack"))


def second_run(folder: Path) -> float:
    with copied(folder):
        shrink()
        return 1e3 * seconds(shrink)


def pair() -> Path:
    def make(folder: Path) -> None:
        for name in (SMOL_BASE, inputs.SMOL):
            shutil.copytree(inputs.snapshot(name), folder / name)

    return made("pair", make)


def small_models(count: int) -> Path:
    """Families of five, from SmolLM2's 60 key and value tensors. All have the same names and shapes."""

    def make(folder: Path) -> None:
        folder.mkdir()
        torch.manual_seed(0)
        tensors = load_file(inputs.snapshot(SMOL_BASE) / "model.safetensors")
        tensors = {name: tensor for name, tensor in tensors.items() if "k_proj" in name or "v_proj" in name}
        for number in range(count):
            noisy = {name: tensor + 0.005 * torch.randn_like(tensor) for name, tensor in tensors.items()}
            save_file(
                {name: tensor.roll(number // 5) for name, tensor in noisy.items()}, folder / f"{number}.safetensors"
            )

    return made(f"{count}-models", make)


def share_after_training(train: Callable[[Path], None]) -> float:
    try:
        train(MODELS)
        before = disk_use(MODELS)
        shrink()
        return 100 * disk_use(STORE) / before
    finally:
        clean_up()


def full_checkpoint_cases() -> list[Case]:
    def case(name: str, train: Callable[[Path], None], target: float | None) -> Case:
        return Case(f"size of {name}", cache(partial(share_after_training, train)), "%", {}, target)

    classifier = partial(train_classifier, inputs.snapshot(inputs.MINILM))
    language_model = partial(train_language_model, inputs.snapshot(DISTILGPT2))
    return [
        case("20 full checkpoints of a classifier, BF16", partial(classifier, "bfloat16"), 50),
        case("20 full checkpoints of a classifier, F32", partial(classifier, "float32"), 50),
        case("3 full checkpoints of a language model, F32", language_model, None),
    ]


def store_cases() -> list[Case]:
    two, ten, hundred = pair(), training_run(), small_models(100)

    def worst(figure: str) -> float:
        return max(outcome(folder)[figure] for folder in (two, ten, hundred))

    with_ten: dict[str, Measure] = {"10 models": partial(shrink_rate, small_models(10))}
    return [
        Case("size of SmolLM2-135M and its Instruct version", lambda: outcome(two)["share"], "%", {}, 59),
        Case("size of 10 checkpoints, BF16 weights only", lambda: outcome(ten)["share"], "%", {}, 25),
        *full_checkpoint_cases(),
        Case(
            "shrinking the two SmolLM2 models",
            partial(shrink_rate, two),
            "GB/s",
            {"pack": partial(pack_rate, two)},
            0.75,
        ),
        Case(
            "shrinking the 10 checkpoints", partial(shrink_rate, ten), "GB/s", {"pack": partial(pack_rate, ten)}, 0.75
        ),
        Case("shrinking 100 small models", partial(shrink_rate, hundred), "GB/s", with_ten, 0.9),
        Case("running shrink again on those 100 models", partial(second_run, hundred), "ms", {}, None),
        Case("peak memory of shrink", partial(worst, "memory"), "MiB", {}, 400),
        Case(
            "shrink --dry-run",
            partial(shrink_seconds, two, "--dry-run"),
            "s",
            {"shrink": partial(shrink_seconds, two)},
            0.1,
        ),
        Case("largest error in the estimate of --dry-run", partial(worst, "error"), "percentage points", {}, 3),
    ]
