"""One form of a model beside another: how small it gets, and what that costs in time and memory."""

import json
import shutil
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch

from benchmark import form_inputs, store
from benchmark.case import PLAIN_FUSE, Case, Measure
from benchmark.families import WRITTEN, lmz_size, pack_command, share, speed, zstd_size
from benchmark.form_inputs import DISTILGPT2, Tensors, as_fp8, as_gguf, cast, changed, quantised, smol
from benchmark.inputs import FOLDER, SMOL, made, run
from benchmark.reading import Mount, ours, preload, rate, read, timed

PACKS = FOLDER / "form-packs"


@cache
def fresh_pack(model: Path, *bases: Path) -> Path:
    """Made once in each run, by the program that is measured. Its folder holds only it and its bases."""
    folder = PACKS / "+".join(path.name for path in (model, *bases))
    folder.mkdir(parents=True)
    for base in bases:
        run("cp", "--recursive", "--link", base, folder)
    pack = folder / f"{model.stem}.tmpack"
    run(*pack_command(model, pack, *(folder / base.name for base in bases)))
    return pack


def given(base: Path, kind: str) -> Path:
    return fresh_pack(base) if kind == "packed" else base


def reading(model: Path, base: Path, kind: str) -> float:
    pack = fresh_pack(model, given(base, kind))
    for file in json.loads(subprocess.check_output(["tensormount", "info", "--json", pack]))["base_files"]:
        preload(Path(file["found"]))  # It may be the Hub cache's copy.
    return rate(ours(pack, model.parent, "", "files/{}"))


def writing(model: Path, base: Path | None = None, kind: str = "plain") -> float:
    return speed(model, pack_command(model, WRITTEN, *([given(base, kind)] if base else [])))


def writing_seconds(model: Path, base: Path | None = None, kind: str = "plain") -> float:
    return model.stat().st_size / 1e9 / writing(model, base, kind)


def peak_memory(model: Path, base: Path, kind: str) -> float:
    WRITTEN.unlink(missing_ok=True)
    command = list(map(str, ["time", "-f", "%M", *pack_command(model, WRITTEN, given(base, kind))]))
    return int(subprocess.run(command, capture_output=True, check=True).stderr.split()[-1]) / 1024


def pack_share(model: Path, base: Path | None = None, kind: str = "plain") -> float:
    return 100 * fresh_pack(model, *([given(base, kind)] if base else [])).stat().st_size / model.stat().st_size


def patch_size(model: Path, base: Path | None) -> int:
    """zstd takes one file as its base, so those of a folder are joined."""
    if base and base.is_dir():
        files = sorted(base.iterdir())
        base = made(f"{base.name}-joined", lambda path: run("sh", "-c", 'cat "$@" >"$0"', path, *files))
    return zstd_size(model, base)


def size_case(name: str, model: Path, base: Path, target: float) -> Case:
    peers = {"lmz": share(lmz_size, model, base), "zstd --patch-from": share(patch_size, model, base)}
    return Case(name, partial(pack_share, model, base), "%", peers, target, is_target_absolute=True)


def float_cases() -> list[Case]:
    f32, bf16 = form_inputs.distilgpt2(), smol()
    masters, weights = form_inputs.zero_checkpoint()
    rows: list[tuple[str, Path, str, Callable[[Tensors], Tensors], float]] = [
        ("BF16, beside the F32 that it was rounded from", f32, "BF16", partial(cast, torch.bfloat16), 1),
        ("F16, beside the F32 that it was rounded from", f32, "F16", partial(cast, torch.float16), 1),
        ("F32, beside the BF16 that it was widened from", bf16, "F32", partial(cast, torch.float32), 1),
        ("matrices joined, beside the separate ones", bf16, "fused", form_inputs.fused, 1),
        ("an embedding with eight more rows, beside the old one", bf16, "grown", form_inputs.grown, 1),
        ("FP8 with a scale for each row, beside BF16", bf16, "FP8-rows", partial(as_fp8, "FP8_DYNAMIC"), 3),
        ("FP8 with a scale for each block, beside BF16", bf16, "FP8-blocks", partial(as_fp8, "FP8_BLOCK"), 3),
    ]
    return [
        *(size_case(name, changed(base, label, change), base, target) for name, base, label, change, target in rows),
        size_case("DeepSpeed's BF16 weights, beside its F32 master weights", weights, masters, 2),
    ]


def ggml_cases() -> list[Case]:
    cases = [size_case("SmolLM2's Q8_0, beside BF16", quantised(SMOL, "Q8_0"), smol(), 6)]
    for base_kind, base, targets in [
        ("BF16", as_gguf(DISTILGPT2), {"Q8_0": 6, "Q6_K": 9, "Q4_K": 11}),
        ("Q8_0", quantised(DISTILGPT2, "Q8_0"), {"Q6_K": 15, "Q4_K": 13}),
    ]:
        for kind, target in targets.items():
            for is_weighted in [False] if kind == "Q8_0" else [False, True]:  # Q8_0 ignores an importance matrix.
                name = f"distilgpt2's {kind}{' with an importance matrix' if is_weighted else ''}, beside {base_kind}"
                cases.append(size_case(name, quantised(DISTILGPT2, kind, is_weighted), base, target))
    return cases


def shrunk_case() -> Case:
    def link_forms(folder: Path) -> None:
        folder.mkdir()
        for path in [smol(), *(quantised(SMOL, kind) for kind in ("Q8_0", "Q6_K", "Q4_K_M"))]:
            (folder / path.name).hardlink_to(path)

    @cache
    def share_of_the_hub_file() -> float:
        with store.copied(forms):
            store.shrink()
            after = sum(store.disk_use(path) for path in (store.STORE, store.CACHE) if path.exists())
        return 100 * after / store.disk_use(smol())

    forms = made("four-forms", link_forms)
    return Case("SmolLM2 and three GGUFs together, as a share of the BF16 file", share_of_the_hub_file, "%", {}, 100)


def speed_cases() -> list[Case]:
    cases = []
    for name, model, base in [
        ("SmolLM2's Q8_0", quantised(SMOL, "Q8_0"), smol()),
        ("SmolLM2's Q4_K_M", quantised(SMOL, "Q4_K_M"), smol()),
        ("distilgpt2's Q4_K", quantised(DISTILGPT2, "Q4_K"), as_gguf(DISTILGPT2)),
    ]:
        ceiling: dict[str, Measure] = {PLAIN_FUSE: timed(Mount(("ceiling", model.parent), model.parent), read)}
        no_base: dict[str, Measure] = {"no base": partial(writing, model)}
        for kind in ("packed", "plain"):
            cases += [
                Case(f"reading {name}, {kind} base", partial(reading, model, base, kind), "GB/s", ceiling, 0.4),
                Case(f"packing {name}, {kind} base", partial(writing, model, base, kind), "GB/s", no_base, 0.5),
            ]
    return cases


def memory_cases() -> list[Case]:
    base, model = form_inputs.ten_times_smol()
    return [
        Case(
            f"peak memory for a Q8_0 ten times as large, {kind} base",
            partial(peak_memory, model, base, kind),
            "MiB",
            {},
            400,
        )
        for kind in ("packed", "plain")
    ]


def unrelated_cases() -> list[Case]:
    model, base = quantised(SMOL, "Q4_K_M"), changed(smol(), "mirrored", form_inputs.mirrored)
    cases = []
    for figure, measure, unit, target in [
        ("size of", pack_share, "%", 1.001),
        ("time to pack", writing_seconds, "s", 1.1),
    ]:
        no_base: dict[str, Measure] = {"no base": partial(measure, model)}
        for kind in ("packed", "plain"):
            name = f"{figure} SmolLM2's Q4_K_M, unrelated {kind} base"
            cases.append(Case(name, partial(measure, model, base, kind), unit, no_base, target))
    return cases


def form_cases() -> list[Case]:
    shutil.rmtree(PACKS, ignore_errors=True)
    return [*float_cases(), *ggml_cases(), shrunk_case(), *speed_cases(), *memory_cases(), *unrelated_cases()]
