import os
import resource
import subprocess
import time
from collections import namedtuple
from pathlib import Path

from support.tool import TOOL

Outcome = namedtuple("Outcome", "status errors seconds peak_bytes")


def run_capped(*arguments, cap=1 << 30, kind=resource.RLIMIT_DATA):
    """Runs the program with its memory capped. GNU time tells its peak, which a child of Python would inherit."""
    command = ["/usr/bin/time", "-q", "-f", "%M", "-o", "peak", TOOL, *map(str, arguments), "-o", "threads=2"]
    start = time.perf_counter()
    result = subprocess.run(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"XDG_CACHE_HOME": str(Path("xdg").absolute())},
        preexec_fn=cap and (lambda: resource.setrlimit(kind, (cap, cap))),
    )
    return Outcome(result.returncode, result.stderr, time.perf_counter() - start, int(Path("peak").read_text()) << 10)
