"""One form of a model beside another: how small it gets, and what that costs in time and memory."""

import shutil
import subprocess
from functools import cache, partial
from pathlib import Path

from benchmark.case import Case, Measure
from benchmark.families import WRITTEN, pack_command, speed
from benchmark.form_inputs import DISTILGPT2, as_gguf, changed, mirrored, quantised, smol, ten_times_smol
from benchmark.inputs import FOLDER, SMOL, run
from benchmark.reading import Mount, ours, preload, rate, read, timed

PACKS = FOLDER / "form-packs"


@cache
def fresh_pack(model: Path, *bases: Path) -> Path:
    """Made once in each run, by the program that is measured. Its folder holds only it and its bases."""
    folder = PACKS / "+".join(path.name for path in (model, *bases))
    folder.mkdir(parents=True)
    for base in bases:
        (folder / base.name).hardlink_to(base)
    pack = folder / f"{model.stem}.tmpack"
    run(*pack_command(model, pack, *(folder / base.name for base in bases)))
    return pack


def given(base: Path, kind: str) -> Path:
    return fresh_pack(base) if kind == "packed" else base


def reading(model: Path, base: Path, kind: str) -> float:
    pack = fresh_pack(model, given(base, kind))
    preload(pack.parent)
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


def speed_cases() -> list[Case]:
    cases = []
    for name, model, base in [
        ("SmolLM2's Q8_0", quantised(SMOL, "Q8_0"), smol()),
        ("SmolLM2's Q4_K_M", quantised(SMOL, "Q4_K_M"), smol()),
        ("distilgpt2's Q4_K", quantised(DISTILGPT2, "Q4_K"), as_gguf(DISTILGPT2)),
    ]:
        ceiling: dict[str, Measure] = {"ceiling": timed(Mount(("ceiling", model.parent), model.parent), read)}
        no_base: dict[str, Measure] = {"no base": partial(writing, model)}
        for kind in ("packed", "plain"):
            cases += [
                Case(f"{name}, {kind} base, read", partial(reading, model, base, kind), "GB/s", ceiling, 0.4),
                Case(f"{name}, {kind} base, written", partial(writing, model, base, kind), "GB/s", no_base, 0.5),
            ]
    return cases


def memory_cases() -> list[Case]:
    base, model = ten_times_smol()
    return [
        Case(f"ten times the Q8_0, {kind} base, peak memory", partial(peak_memory, model, base, kind), "MiB", {}, 400)
        for kind in ("packed", "plain")
    ]


def unrelated_cases() -> list[Case]:
    model, base = quantised(SMOL, "Q4_K_M"), changed(smol(), "mirrored", mirrored)
    cases = []
    for figure, measure, unit, target in [("size", pack_share, "%", 1.001), ("time", writing_seconds, "s", 1.1)]:
        no_base: dict[str, Measure] = {"no base": partial(measure, model)}
        for kind in ("packed", "plain"):
            name = f"SmolLM2's Q4_K_M, unrelated {kind} base, {figure}"
            cases.append(Case(name, partial(measure, model, base, kind), unit, no_base, target))
    return cases


def form_cases() -> list[Case]:
    shutil.rmtree(PACKS, ignore_errors=True)
    return [*speed_cases(), *memory_cases(), *unrelated_cases()]
