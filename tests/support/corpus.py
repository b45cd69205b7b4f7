from pathlib import Path

import pytest
from support.tool import PROJECT

SHARED = PROJECT.parent / "shared"
CORPUS = SHARED / "corpus"
SAMPLES = [Path(str(path).removesuffix(".expected.tsv")) for path in sorted(CORPUS.rglob("*.expected.tsv"))]
REFUSED = sorted(CORPUS.glob("*/refuse/*"))

required = pytest.mark.skipif(not SAMPLES, reason="the sample corpus is not in ../shared")


def label(sample):
    return str(sample.relative_to(CORPUS))


def for_each(samples):
    """Runs a test on each `sample`. Without the corpus, it is one skipped test."""
    cases = [pytest.param(sample, id=label(sample)) for sample in samples]
    return pytest.mark.parametrize("sample", cases or [pytest.param(None, id="absent", marks=required)])
