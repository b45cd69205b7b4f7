"""Runs the contenders of each group in rounds, so that all of them meet the same noise, and prints the medians."""

import argparse
import json
import os
import platform
import re
import shutil
import sys
from itertools import groupby
from pathlib import Path
from statistics import median
from typing import Any

from benchmark.case import Case, Measure
from benchmark.cases import packing_cases, reading_cases, remote_cases
from benchmark.chart import chart
from benchmark.checkpoints import checkpoint_cases
from benchmark.computed import computed_cases
from benchmark.families import family_cases
from benchmark.folders import folder_cases
from benchmark.forms import form_cases
from benchmark.inputs import FOLDER
from benchmark.library import library_cases
from benchmark.loading import loading_cases
from benchmark.orbax import orbax_cases
from benchmark.pretrained import pretrained_cases
from benchmark.store import store_cases

GROUPS = {
    "loading": loading_cases,
    "reading": reading_cases,
    "remote": remote_cases,
    "packing": packing_cases,
    "families": family_cases,
    "forms": form_cases,
    "store": store_cases,
    "folders": folder_cases,
    "computed": computed_cases,
    "library": library_cases,
    "pretrained": pretrained_cases,
    "checkpoints": checkpoint_cases,
    "orbax": orbax_cases,
}
GROUPS_WITHOUT_CACHE = ("checkpoints", "orbax")  # They run last, because their inputs take much disk space.


def summarise(group: str, case: Case, samples: dict[Measure, list[float]]) -> dict[str, Any]:
    ours = samples[case.measure]
    peers = {name: median(samples[measure]) for name, measure in case.peers.items()}
    score = median(ours) / (max if case.is_rate else min)(peers.values(), default=1)
    held = median(ours) if case.is_target_absolute else score
    met = None if case.target is None else held >= case.target if case.is_rate else held <= case.target
    figures = {
        "median": median(ours),
        "range": [min(ours), max(ours)],
        "peers": peers,
        "ratio": score if peers else None,
    }
    return {
        "group": group,
        "case": case.name,
        "unit": case.unit,
        **figures,
        "target": case.target,
        "at_least": case.is_rate,
        "target_is_ratio": bool(peers) and not case.is_target_absolute,
        "met": met,
    }


def row(result: dict[str, Any]) -> str:
    digits = ".2f" if result["unit"] == "%" else ".3g"
    least, most = (f"{value:.3g}" for value in result["range"])
    figure = f"{result['median']:{digits}} {result['unit']}" + (f" ({least} to {most})" if least != most else "")
    peers = "; ".join(f"{name}: {value:{digits}}" for name, value in result["peers"].items())
    ratio = f"{result['ratio']:.2f}x" if peers else ""
    return f"| {result['case']} | {figure} | {peers} | {ratio} |"


def missed_target(result: dict[str, Any]) -> str:
    unit = "x" if result["target_is_ratio"] else f" {result['unit']}"
    return f"{result['group']}: {row(result)} should be {'≥' if result['at_least'] else '≤'} {result['target']}{unit}"


def print_tables(results: list[dict[str, Any]]) -> None:
    """docs/performance.md has these tables. The targets are for noticing a regression, and are not published."""
    for group, rows in groupby(results, key=lambda result: result["group"]):
        print(f"\n## {group}\n\n| Case | tensormount | Compared with | Ratio |\n|---|---|---|---|")
        print("\n".join(map(row, rows)))
    print("\n## Missed targets\n")
    print("\n".join(missed_target(result) for result in results if result["met"] is False) or "None.")


def require_room_for_cache() -> None:
    """The cache leaves a tenth of its disk free. If it could not grow, the figures would be for another set-up."""
    disk = shutil.disk_usage(FOLDER)
    if disk.free < disk.total / 10 + 2e9:
        sys.exit(f"{FOLDER}: the cache needs a tenth of this disk free, and 2 GB more; free some space")


def measure_group(group: str, only: str, runs: int) -> list[dict[str, Any]]:
    cases = [case for case in GROUPS[group]() if re.search(only, case.name)]
    samples: dict[Measure, list[float]] = {
        measure: [] for case in cases for measure in (case.measure, *case.peers.values())
    }
    for number in range(1, runs + 1):
        print(f"{group}: round {number} of {runs}", file=sys.stderr)
        if group not in GROUPS_WITHOUT_CACHE:
            require_room_for_cache()
        for measure, values in samples.items():
            values.append(measure())
    return [summarise(group, case, samples) for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS, help="only their inputs are made")
    parser.add_argument("--only", default="", help="only cases whose names match this regular expression")
    parser.add_argument("--json", type=Path, default=Path("build/bench/results.json"))
    arguments = parser.parse_args()

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    machine = f"{len(os.sched_getaffinity(0))} cores of {processor[0]}, Linux {platform.release().split('-')[0]}"
    results = []
    for group in arguments.groups:
        results += measure_group(group, arguments.only, arguments.runs)
        # Saved after every group, since the run takes an hour and may be cut short.
        arguments.json.write_text(json.dumps({"machine": machine, "runs": arguments.runs, "cases": results}, indent=2))

    if "loading" in arguments.groups and not arguments.only:
        caption = f"Median of {arguments.runs} fresh mounts on {machine}. Made by scripts/bench."
        arguments.json.with_name("loading.svg").write_text(chart(results, caption))
    print(f"Median and range of {arguments.runs} runs on {machine}.")
    print_tables(results)


main()
