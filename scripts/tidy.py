"""usage: tidy.py BUILD [FILE...]

Runs clang-tidy on each FILE alone, or on everything, one target at a time. BUILD is configured with -Dunity=off.

Most of a file's time goes on its headers, so a target's files are joined. They are pasted together, not included as
in a unity build, because the analyser and the checks for unused names look only at the main file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Unit:
    sources: list[Path]
    flags: list[str]


def units(build: Path, chosen: set[Path]) -> list[Unit]:
    sources, flags = defaultdict(list), {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, output = (build / entry["file"]).resolve(), Path(entry["output"])
        if source in chosen or not chosen:
            key, words = output if chosen else output.parent, shlex.split(entry["command"])
            sources[key].append(source)
            flags[key] = [word for word in words[: words.index("-MD")] if word.startswith("-")]
    return [Unit(sources[key], flags[key]) for key in sources]


def tidy(build: Path, unit: Unit) -> bool:
    lines, places = [], []
    for source in unit.sources:
        for number, line in enumerate(source.read_text().split("\n"), 1):
            lines.append(line)
            places.append(f"{os.path.relpath(source)}:{number}")
    joined = build / os.path.relpath(unit.sources[0]).replace("/", "-")
    joined.write_text("\n".join(lines))
    command = ["clang-tidy-22", "--quiet", joined.name, "--", *unit.flags]
    result = subprocess.run(command, cwd=build, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        print(re.sub(rf"\S*{re.escape(joined.name)}:(\d+)", lambda found: places[int(found[1]) - 1], result.stdout))
    return result.returncode == 0


def uses_what_it_declares(source: Path) -> bool:
    """In a joined file, misc-unused-using-decls would take a neighbour's use for this file's own."""
    text = source.read_text()
    names = re.findall(r"^\s*using [\w:]*::(\w+);", text, re.MULTILINE)
    unused = [name for name in names if not re.search(rf"(?<!::)\b{name}\b", text)]
    for name in unused:
        print(f"{os.path.relpath(source)}: error: using decl '{name}' is unused")
    return not unused


def main(build: Path, chosen: set[Path]) -> int:
    # The largest first, so that the cores finish together.
    work = sorted(units(build, chosen), key=lambda unit: -sum(source.stat().st_size for source in unit.sources))
    results = [uses_what_it_declares(source) for unit in work for source in unit.sources]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results += pool.map(lambda unit: tidy(build, unit), work)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), {Path(name).resolve(strict=True) for name in sys.argv[2:]}))
