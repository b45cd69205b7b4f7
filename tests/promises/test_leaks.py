"""What other users and other programs must not be given."""

import csv
import io
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.damage import zero
from support.models import weights, write_safetensors
from support.servers import scripted_server
from support.tool import cat, run

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
OWNER, USER, OWN_GROUP, GROUP, MASK, OTHERS = 1, 2, 4, 8, 16, 32


def acl(*entries):
    """Each entry is a kind, its permissions and perhaps an ID."""
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *(*entry, -1)[:3]) for entry in entries)


ONE_READER = acl((OWNER, 6), (USER, 4, 1234), (OWN_GROUP, 0), (MASK, 4), (OTHERS, 0))
ALL_BUT_ONE_USER = acl((OWNER, 6), (USER, 0, 1234), (OWN_GROUP, 4), (MASK, 4), (OTHERS, 4))
ALL_BUT_ONE_GROUP = acl((OWNER, 6), (OWN_GROUP, 4), (GROUP, 0, 1234), (MASK, 4), (OTHERS, 4))


def readers(path):
    return os.stat(path).st_mode & 0o044


@pytest.mark.parametrize(("entries", "expected"), [(ONE_READER, 0), (ALL_BUT_ONE_USER, 0), (ALL_BUT_ONE_GROUP, 0o040)])
def test_nobody_whom_an_acl_shuts_out_can_read_a_copy(mount, entries, expected):
    Path("m").mkdir()
    os.setxattr(write_safetensors("m/model.safetensors", weights(1)), ACCESS, entries)
    run("pack", "m", "p")
    run("convert", "m", "c.gguf")
    run("extract", "p", "files", "out")
    copies = ["p", "c.gguf", "out/model.safetensors", mount("m") / "tensors/layer.0.weight"]
    assert [readers(path) for path in copies] == [expected] * 4


def test_a_default_acl_does_not_let_others_into_a_groups_model():
    os.chmod(write_safetensors("m", weights(1)), 0o640)
    Path("out").mkdir()
    os.setxattr("out", DEFAULT, acl((OWNER, 7), (USER, 5, 1234), (OWN_GROUP, 5), (MASK, 5), (OTHERS, 0)))
    run("pack", "m", "out/p")
    assert readers("out/p") == 0


def test_repair_keeps_a_packs_acl():
    run("pack", write_safetensors("m", weights(6, 100, 100)), "p", "--parity", 40)
    os.setxattr("p", ACCESS, ONE_READER)
    zero("p", 20_000, 100)
    run("repair", "p")
    assert os.getxattr("p", ACCESS) == ONE_READER


@pytest.mark.parametrize("is_option", [False, True])
def test_a_daemon_does_not_show_credentials_in_ps(mount, is_option):
    write_safetensors("m", weights(1))
    with scripted_server() as server:
        url = server.url.replace("//", "//me:hunter2@") + "/m"
        tree = mount("m", f"replace=layer.0.weight:{url}") if is_option else mount(url)
        listing = subprocess.check_output(["ps", "-ww", "-o", "args=", str(tree.status()["pid"])])
        assert b"http://" in listing and b"hunter2" not in listing
        assert (tree / "tensors/layer.0.weight").read_bytes() == weights(1)["layer.0.weight"].tobytes()


@pytest.mark.parametrize("table", ["ls m", "stats m", "diff m other", "cat m views/f32.skipped.txt", "cat m index.tsv"])
def test_names_stay_text_in_a_table(table):
    names = ['"q', "=1+1", "+1", "-1+1", "@SUM(1)", " =1", "c\u009b31m", "d\u202e"]
    kind = "c8" if "skipped" in table else "f4"
    write_safetensors("m", {name: np.ones(1, kind) for name in names})
    write_safetensors("other", {name: np.zeros(1, kind) for name in names})
    text = run(*table.split(), status=None).stdout
    cells = [row[0] for row in csv.reader(io.StringIO(text), delimiter="\t") if len(row) > 1 and row[0][0] != "#"]
    assert len(cells) == len(names) and not any(cell[0] in '"=+-@ ' for cell in cells) and text.isascii()
    assert cat("m", "tensors/c%C2%9B31m") == np.ones(1, kind).tobytes()
