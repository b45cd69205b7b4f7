"""Promise 2, with a reader at work."""

import errno
import os
import random
import shutil
import time
from pathlib import Path

import pytest
from support.models import weights, write_safetensors
from support.readers import check_read, repeatedly
from support.tool import wait_until


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def rewrite(path):
    with open(path, "r+b") as file:
        file.write(random.Random(1).randbytes(path.stat().st_size))


def replace(path):
    write_safetensors("new", weights(seed=9)).replace(path)


@pytest.mark.parametrize("change", [cut, rewrite, replace, os.unlink])
def test_the_reader_gets_the_original_or_an_error(mount, models, effort, change):
    generator, arrays = random.Random(3), weights(5, 800, 1000)
    sources = {write_safetensors("plain", arrays): {name: array.tobytes() for name, array in arrays.items()}} | models
    for source, expected in list(sources.items()) * effort(1, 10):
        shutil.rmtree("copy", ignore_errors=True)
        Path("copy").mkdir()
        copy = (shutil.copytree if source.is_dir() else shutil.copy)(source, "copy/model")
        tree, failures = mount(copy, "cache=off,memory=4M"), []

        def read(tree=tree, expected=expected, failures=failures):
            for name, content in expected.items():
                try:
                    check_read(tree / "tensors" / name, content)
                except OSError as failure:
                    failures.append(failure.errno)

        with repeatedly([read]) as passes:
            time.sleep(generator.uniform(0, 0.02))
            change(Path(copy, "shard_0") if source.is_dir() else Path(copy))
            wait_until(lambda passes=passes, before=passes[0]: passes[0] > before + 1)
        assert set(failures) == ({errno.EIO} if change in (cut, rewrite) else set())
        tree.unmount()
