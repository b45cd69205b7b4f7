"""Prints the tables of docs/limits.md. The tests check what happens at the limits, and this how long it takes."""

import os
from contextlib import chdir, contextmanager
from tempfile import TemporaryDirectory

from limits.capped import run_capped
from limits.hostile import CASES
from limits.large import SCALES


@contextmanager
def own_folder():
    with TemporaryDirectory(dir="/var/tmp") as folder, chdir(folder):
        yield


def refusal(write, message):
    with own_folder():
        source = write()
        os.sync()
        outcome = run_capped("ls", source)
    assert message in outcome.errors, outcome.errors
    return outcome


def opening(write, count):
    with own_folder():
        source = write(count)
        os.sync()
        outcomes = [run_capped("cat", source, "tensors/model.layers.0.experts.0.weight", cap=None) for _ in range(3)]
    assert all(outcome.status == 0 for outcome in outcomes), outcomes
    return min(outcome.seconds for outcome in outcomes), outcomes[0].peak_bytes


print("| Refused for | Files | Slowest | Most memory |\n|---|---|---|---|")
for kind, cases in CASES.items():
    outcomes = {name: refusal(*case) for name, case in cases.items()}
    slowest = max(outcomes, key=lambda name: outcomes[name].seconds)
    peak = max(outcome.peak_bytes for outcome in outcomes.values())
    print(f"| {kind} | {len(cases)} | {outcomes[slowest].seconds:.2f} s ({slowest}) | {peak >> 20} MiB |", flush=True)

print("\n| Model | Time | Memory | Growth when the model becomes ten times larger |\n|---|---|---|---|")
for unit, count, writers in SCALES:
    for name, write in writers.items():
        (seconds, peak), (small_seconds, small_peak) = opening(write, count), opening(write, count // 10)
        ratios = f"{seconds / small_seconds:.1f}x the time, {peak / small_peak:.1f}x the memory"
        print(f"| {name}, {count:,} {unit} | {seconds:.2f} s | {peak >> 20} MiB | {ratios} |", flush=True)
