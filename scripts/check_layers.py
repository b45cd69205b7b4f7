"""Fails if a file includes a layer that comes after its own in docs/architecture.md, or if lib/ includes FUSE."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def trespasses(project: Path) -> Iterator[str]:
    folders = re.findall(r"^\| `(\w+/\w+)/`", (project / "docs/architecture.md").read_text(), re.MULTILINE)
    layers = [Path(folder).name for folder in folders]
    for file in sorted(
        file for top in ("lib", "fs") for file in (project / top).rglob("*") if file.suffix in (".cc", ".h")
    ):
        path = file.relative_to(project)
        top, layer = path.parts[:2]
        if f"{top}/{layer}" not in folders:
            yield f"{path}: its folder is not in the table of docs/architecture.md"
            continue
        for bracket, header in re.findall(r'^#\s*include\s*(["<])([^">]+)', file.read_text(), re.MULTILINE):
            first = header.split("/")[0]
            is_later = first in layers[layers.index(layer) + 1 :] or (bracket == '"' and ".." in header)
            if is_later or (top == "lib" and first.startswith("fuse")):
                yield f"{path}: {top}/{layer} may not include {header}"


sys.exit("\n".join(trespasses(Path(sys.argv[1]))) or None)
