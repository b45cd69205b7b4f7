"""Runs the tensormount program in a subprocess, since it needs its own signal handlers, locks and daemon."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from tensormount._errors import BY_KIND, Error, warn
from tensormount._native import FOLDER
from tensormount._options import option_lists
from tensormount._progress import Progress, reporting

PROGRAM = os.path.join(FOLDER, "tensormount")


def logged(line: str) -> dict[str, Any]:
    """Parses a line of stderr. A line that is not a JSON log record, as from fusermount3, gets the level "note"."""
    return dict(json.loads(line)) if line.startswith('{"level":') else {"level": "note", "message": line.rstrip()}


def run(*words: str, progress: Progress = False) -> Any:
    """Runs the program with `words` as arguments. Returns its parsed JSON output, or None if it printed nothing."""
    lines = []
    with reporting(progress) as tell, tempfile.TemporaryFile() as output:
        environment = os.environ | {"TENSORMOUNT_LOG": "json+progress" if tell else "json"}
        with subprocess.Popen(
            [PROGRAM, *words], stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, env=environment
        ) as process:
            try:
                for text in process.stderr or ():
                    line = logged(text.decode(errors="replace"))
                    if line["level"] != "progress":
                        lines.append(line)
                    elif tell:
                        tell(line["message"], line["done"], line["total"])
                process.wait()
            except BaseException:
                process.terminate()  # On SIGTERM the program removes its partial output.
                process.communicate()
                raise
        output.seek(0)
        report = output.read()
    # Check the log as well as the exit status, which always reads 0 if this process ignores SIGCHLD.
    if fatal := [line for line in lines if "kind" in line]:
        raise BY_KIND.get(fatal[-1]["kind"], Error)(fatal[-1]["message"])
    if process.returncode < 0 or (not report and (process.returncode or "--json" in words)):
        cause = lines[-1]["message"] if lines else f"it ended with status {process.returncode}"
        raise Error(f"tensormount {words[0]}: {cause}")
    for line in lines:
        if line["level"] == "warning":
            warn(line["message"])
    return json.loads(report) if report else None


def flags(options: Mapping[str, object], **named: object) -> Iterator[str]:
    for item in option_lists(options):
        yield from ("-o", item)
    for name, value in named.items():
        flag = "--" + name.replace("_", "-")
        for one in value if isinstance(value, list | tuple) else [value]:
            if one is not None and one is not False:
                yield from [flag] if one is True else [flag, str(one)]
