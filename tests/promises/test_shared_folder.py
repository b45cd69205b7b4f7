"""Replacing files in a folder that others use meanwhile."""

import os
import subprocess
from pathlib import Path

import pytest
from support.models import weights, write_safetensors, write_sharded
from support.syscalls import KILL
from support.tool import TOOL, run, wait_until

OLD, NEW = weights(4, 70, 64, seed=1), weights(3, 70, 64, seed=2)
AGAIN = ["convert", "new", "out", "--to", "safetensors", "-o", "threads=1", "--force", "--shard-size"]


@pytest.fixture(autouse=True)
def models():
    write_safetensors("old", OLD)
    write_safetensors("new", NEW)


@pytest.mark.parametrize("fault", ["error=ENOSPC", KILL])
def test_a_file_saved_just_before_the_swap_survives_a_fault_after_it(fault):
    write_sharded("out", OLD)
    injections = ["--inject=renameat2:delay_enter=1000000:when=1", f"--inject=rename:{fault}:when=1"]
    process = subprocess.Popen(["strace", "-o", "/dev/null", *injections, TOOL, *AGAIN, "40K"])
    wait_until(lambda: len(list(Path().glob(".out.partial/unfinished/*"))) == 3)
    Path("out/train.log").write_text("the only copy")
    process.wait()
    run(*AGAIN, "40K")
    assert Path("out/train.log").exists()


@pytest.mark.parametrize("source", ["runs -o model=out", "runs/out/{}"])
def test_half_a_merge_is_refused_however_it_is_reached(source):
    Path("runs/out").mkdir(parents=True)
    command = [TOOL, "convert", "new", "runs/out", "--to", "safetensors", "--shard-size", "20K"]
    halves = 0
    for number in range(2, 5):
        subprocess.run(["strace", "-o", "/dev/null", f"--inject=renameat2:signal=KILL:when={number}", *command])
        if (shard := next(Path("runs/out").glob("model-*"), None)) and len(os.listdir("runs/out")) == 2:
            result = run("convert", *source.format(shard.name).split(), "copy", "--to", "safetensors", status=None)
            assert result.returncode != 0, result
            halves += 1
        subprocess.run("rm -rf runs/out && mkdir runs/out", shell=True)
    assert halves
