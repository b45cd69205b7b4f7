"""The sample corpus, which is kept beside the project and is not part of it."""

import subprocess

from support.corpus import REFUSED, SAMPLES, SHARED, for_each
from support.tool import TOOL


@for_each(SAMPLES + REFUSED)
def test_corpus(fuse, sample):
    result = subprocess.run([SHARED / "check-corpus", TOOL, sample], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
