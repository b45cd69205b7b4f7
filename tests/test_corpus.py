"""The sample corpus, which is kept beside the project and is not part of it."""

import subprocess

import pytest
from support.tool import PROJECT, TOOL

SHARED = PROJECT.parent / "shared"
NOT_READ = (".npz", ".sdnb", ".sdz")


def samples():
    for family in ("marian", "safetensors", "samediff", "sbgli1"):
        for path in sorted((SHARED / "corpus" / family).rglob("*")):
            is_sample = path.parent.name == "refuse" or path.with_name(path.name + ".expected.tsv").exists()
            if is_sample and path.suffix not in NOT_READ:
                yield pytest.param(path, id=str(path.relative_to(SHARED / "corpus")))


if SHARED.exists():

    @pytest.mark.parametrize("sample", list(samples()))
    def test_corpus(fuse, sample):
        result = subprocess.run([SHARED / "check-corpus", TOOL, sample], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
