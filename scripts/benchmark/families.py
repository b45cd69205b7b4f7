"""A model beside its base: how small it gets, and what that costs in time."""

import shutil
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from zipnn import ZipNN

from benchmark import inputs
from benchmark.case import PLAIN_FUSE, THREADS, Case, Measure, seconds
from benchmark.inputs import FOLDER, made, remade, run, size_of
from benchmark.reading import Mount, ours, preload, rate
from benchmark.training import train

SMOL_BASE, BERT = "HuggingFaceTB/SmolLM2-135M", "distilbert/distilbert-base-uncased"
WRITTEN = FOLDER / "written"


def model_file(name: str, folder: Path) -> Path:
    """Alone in a folder, and under a name of its own, since lmz's archives go by names."""

    def make(path: Path) -> None:
        path.mkdir()
        shutil.copy(folder / "model.safetensors", path / f"{name}.safetensors")

    return made(name, make) / f"{name}.safetensors"


def pack_command(model: Path, path: Path, *bases: Path) -> list[object]:
    return ["tensormount", "pack", model, path, *(f"--base={base}" for base in bases)]


def packed(model: Path, *bases: Path) -> Path:
    name = ".".join([model.stem, *(base.stem for base in bases), "tmpack"])
    return remade(name, lambda path: run(*pack_command(model, path, *bases)))


def write_lmz(base: Path, model: Path | None, path: Path) -> None:
    run("lmz", "compress", "-q", base, path)
    if model:
        run("lmz", "append", "-q", path, model)


def lmz_name(base: Path, model: Path | None) -> str:
    return f"{base.stem}.{model.stem if model else 'alone'}.lmz"


def lmz(base: Path, model: Path | None = None) -> Path:
    return made(lmz_name(base, model), partial(write_lmz, base, model))


def zipnn_size(model: Path, base: Path | None, dtype: str) -> int:
    """It can take a difference only between files of one length."""
    data, other = bytearray(model.read_bytes()), base.read_bytes() if base else b""
    if len(other) != len(data):
        return len(ZipNN(bytearray_dtype=dtype, threads=THREADS).compress(data))
    coder = ZipNN(bytearray_dtype=dtype, threads=THREADS, delta_compressed_type="byte")
    return len(coder.compress(data, delta_second_data=other))


def zstd_size(model: Path, base: Path | None) -> int:
    patch = [f"--patch-from={base}"] if base else []
    name = f"{model.stem}.{base.stem if base else 'alone'}.zst"
    return size_of(name, lambda path: run("zstd", "-q", *patch, model, "-o", path))


def lmz_size(model: Path, base: Path | None) -> int:
    def size(first: Path, second: Path | None = None) -> int:
        return size_of(f"sized.{lmz_name(first, second)}", partial(write_lmz, first, second))

    return size(base, model) - size(base) if base else size(model)


def pack_size(model: Path, base: Path | None) -> int:
    return (packed(model, packed(base)) if base else packed(model)).stat().st_size


def share(size: Callable[[Path, Path | None], int], model: Path, base: Path | None) -> Measure:
    return cache(lambda: 100 * size(model, base) / model.stat().st_size)


def size_case(name: str, model: Path, base: Path | None, dtype: str, target: float) -> Case:
    peers = {
        "lmz": share(lmz_size, model, base),
        "zipnn": share(partial(zipnn_size, dtype=dtype), model, base),
        "zstd --patch-from" if base else "zstd": share(zstd_size, model, base),
    }
    return Case(name, share(pack_size, model, base), "%", peers, target, is_target_absolute=True)


def unrelated_model(model: Path) -> Path:
    """The same types, shapes and values, in other places."""
    return made(
        "unrelated.safetensors",
        lambda path: save_file({name: tensor.flip(-1).contiguous() for name, tensor in load_file(model).items()}, path),
    )


def many_bases(model: Path) -> list[Path]:
    """99 packs of the model's 60 key and value tensors: alternately a noisy copy, and one that is also shifted."""

    def make(folder: Path) -> None:
        folder.mkdir()
        torch.manual_seed(0)
        tensors = {name: tensor for name, tensor in load_file(model).items() if "k_proj" in name or "v_proj" in name}
        for number in range(99):
            noisy = {name: tensor + 0.05 * torch.randn_like(tensor) for name, tensor in tensors.items()}
            save_file({name: tensor.roll(number % 2 * number) for name, tensor in noisy.items()}, folder / "m")
            run(*pack_command(folder / "m", folder / f"{number}.tmpack"))

    folder = remade("many-bases", make)
    return [folder / f"{number}.tmpack" for number in range(99)]


def speed(model: Path, command: list[object], start_from: Path | None = None) -> float:
    """GB of the model a second, for a command that makes or extends WRITTEN."""
    WRITTEN.unlink(missing_ok=True)
    if start_from:
        shutil.copy(start_from, WRITTEN)
    for word in command:
        preload(Path(str(word).removeprefix("--base=")))
    return model.stat().st_size / 1e9 / seconds(lambda: run(*command))


def reading_case(name: str, base: Path, model: Path, target: float) -> Case:
    def reading(*packs: Path) -> float:
        for pack in packs:
            preload(pack)
        return rate(ours(packs[0], model.parent, "", "files/{}"))

    difference = partial(reading, packed(model, packed(base)), packed(base))
    ceiling = partial(rate, Mount(("ceiling", model.parent), model.parent))
    return Case(name, difference, "GB/s", {PLAIN_FUSE: ceiling}, target)


def speed_cases(base: Path, model: Path) -> list[Case]:
    difference, unrelated, others = packed(model, packed(base)), packed(unrelated_model(base)), many_bases(base)

    def writing(*bases: Path) -> Measure:
        return partial(speed, model, pack_command(model, WRITTEN, *bases))

    restore = ["tensormount", "extract", difference, f"files/{model.name}", WRITTEN]
    lmz_write = partial(speed, model, ["lmz", "append", "-q", WRITTEN, model], lmz(base))
    lmz_restore = partial(speed, model, ["lmz", "extract", "-q", lmz(base, model), model.name, WRITTEN])
    with_ten = {"10 bases": writing(packed(base), *others[:9])}
    return [
        Case("packing a fine-tune", writing(packed(base)), "GB/s", {"lmz": lmz_write}, 1),
        Case("extracting a fine-tune", partial(speed, model, restore), "GB/s", {"lmz": lmz_restore}, 1),
        Case(
            "size with an unrelated base",
            share(pack_size, model, unrelated_model(base)),
            "%",
            {"no base": share(pack_size, model, None)},
            1.001,
        ),
        Case("packing with an unrelated base", writing(unrelated), "GB/s", {"no base": writing()}, 0.91),
        Case("packing with 100 bases", writing(packed(base), *others), "GB/s", with_ten, None),
    ]


def training_run() -> Path:
    return made("run", lambda path: train(inputs.snapshot(SMOL_BASE), path, list(range(10, 101, 10))))


def family_cases() -> list[Case]:
    def snapshot(name: str, model: str) -> Path:
        return model_file(name, inputs.snapshot(model))

    base, instruct = snapshot("smol", SMOL_BASE), snapshot("instruct", inputs.SMOL)
    bert, sst = snapshot("bert", BERT), snapshot("sst", f"{BERT}-finetuned-sst-2-english")
    earlier, later = (model_file(step, training_run() / step) for step in ("step-10", "step-20"))
    return [
        size_case("SmolLM2-135M-Instruct, beside its base", instruct, base, "bfloat16", 46.34),
        size_case("distilbert SST-2 (F32), beside its base", sst, bert, "float32", 55),
        size_case("SmolLM2-135M, beside itself ten training steps earlier", later, earlier, "bfloat16", 5),
        size_case("SmolLM2-135M-Instruct alone", instruct, None, "bfloat16", 67),
        reading_case("reading a fine-tune", base, instruct, 0.5),
        reading_case("reading a training step", earlier, later, 0.6),
        *speed_cases(base, instruct),
    ]
