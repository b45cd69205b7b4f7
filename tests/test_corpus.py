"""The sample corpus, which is kept beside the project and is not part of it."""

import subprocess

import pytest
from support.corpus import REFUSED, SAMPLES, SHARED, label
from support.tool import TOOL

if SHARED.exists():

    @pytest.mark.parametrize("sample", SAMPLES + REFUSED, ids=label)
    def test_corpus(fuse, sample):
        result = subprocess.run([SHARED / "check-corpus", TOOL, sample], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
