"""Finds and runs the shell examples in the README and the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.tool import BUILD, PROJECT

PAGES = {path.stem: path for path in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]}


def sections_of(page):
    _, *parts = re.split(r"^#+ (.*)\n", PAGES[page].read_text(), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def examples_in(text):
    """Each shell block, as a list of commands."""
    return [
        block.splitlines() if kind == "sh" else re.findall(r"^\$ (.*)", block, re.MULTILINE)
        for kind, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    ]


class Section:
    """Runs the examples under one heading, in order, except the commands that start with one of `skipped`."""

    def __init__(self, page, heading, skipped=()):
        self.text = sections_of(page)[heading]
        self.examples = examples_in(self.text)
        self.skipped = skipped

    def run_next(self, replacements=None, status=0):
        """Returns what each command of the next example printed."""
        environment = os.environ | {"PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
        outputs = []
        for command in self.examples.pop(0):
            if command.startswith(self.skipped):
                continue
            for old, new in (replacements or {}).items():
                command = command.replace(old, str(new))
            result = subprocess.run(["bash", "-c", command], capture_output=True, text=True, env=environment)
            outputs.append(result.stdout + result.stderr)
            assert result.returncode == status, (command, outputs[-1])
        return outputs

    def assert_quotes(self, symptom, message):
        assert f"`{symptom}`" in self.text and symptom in message
