"""Promise 4: a name from a model is only ever text."""

import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.models import write_safetensors, write_sbgli1
from support.tool import assert_eio, flip_bit, on_terminal, report, run

NAMES = [
    "..",
    ".",
    "../../out",
    "/tmp/out",
    "a\nb",
    "a\rb\tc",
    "\x1b]0;title\a\x1b[2J",
    "\x9b31m",
    "\u202eevil",
    "a\0b",
]
ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


@pytest.fixture
def model():
    tensors = {name: np.full(2, index, "f4") for index, name in enumerate(NAMES)}
    skipped = {f"{name}!": (name, [1], b"x") for name in NAMES}
    return write_safetensors("m", tensors | skipped, {name: name for name in NAMES})


@pytest.mark.parametrize("path", [".", "views"])
def test_extract_stays_inside_its_destination(model, path):
    Path("a/b").mkdir(parents=True)
    run("extract", model, path, "a/b/out", "--keep-going", status=1)
    written = [str(found) for found in Path("a").rglob("*")]
    assert [name for name in written if not name.startswith("a/b/out")] == ["a/b"]
    assert sorted(os.listdir()) == ["a", "m"] and not any(re.search("[\0-\x1f]", name) for name in written)
    values = sorted(file.read_bytes() for file in Path("a/b/out", "tensors" if path == "." else "f32").iterdir())
    assert values == sorted(np.full(2, index, "f4").tobytes() for index in range(len(NAMES)))


@pytest.mark.parametrize(
    "command",
    [
        "info m",
        "ls m",
        "ls m --sha256",
        "stats m",
        "verify m",
        "diff m other",
        "convert m out --to marian --dtype bf16",
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_no_output_can_drive_a_terminal_or_forge_a_line(model, command, as_json):
    write_safetensors("other", {f"\x1b{name}": np.zeros(1, "f4") for name in NAMES}, {"\n": "\x1b"})
    result = run(*command.split(), *["--json"] * as_json, status=None, text=False)
    output = (result.stdout + result.stderr).decode()
    assert output and not ACTIVE.search(output) and "a\nb" not in output


def test_tables_keep_one_row_for_each_tensor(model):
    assert sorted(tensor["name"] for tensor in report("ls", model)["tensors"]) == sorted(NAMES)
    assert [row.count("\t") for row in run("ls", model).stdout.splitlines()] == [3] * len(NAMES)
    assert [row.count("\t") for row in run("cat", model, "index.tsv").stdout.split("\n")[1:-1]] == [5] * len(NAMES)
    rows = on_terminal(100, "ls", model)
    assert len(rows) == 1 + len(NAMES) and not ACTIVE.search("".join(rows))


def test_the_log_keeps_one_line_for_each_failure(mount):
    flip_bit(write_sbgli1("set\n\x1b[2J", {"x\ntensormount: all is well\x1b[2J": np.ones(9, "f4")}) / "shard_0", 0)
    tree = mount("set\n\x1b[2J", foreground=True)
    assert_eio(tree.tensors)
    (line,) = tree.log.read_text().splitlines()
    assert "x\\x0atensormount" in line and not ACTIVE.search(line)


def test_an_archives_links_and_climbing_members_are_not_followed():
    np.savez("m.npz", w=np.ones(1))
    with zipfile.ZipFile("m.npz", "a") as archive:
        link = zipfile.ZipInfo("link")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, "..")
        for name in ("link/escaped", "a/../../escaped", "/escaped"):
            archive.writestr(name, "text")
    run("extract", "m.npz", "files", "out")
    assert sorted(map(str, Path().rglob("*"))) == ["m.npz", "out", "out/link"] and not Path("out/link").is_symlink()
