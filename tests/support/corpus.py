from pathlib import Path

from support.tool import PROJECT

SHARED = PROJECT.parent / "shared"
CORPUS = SHARED / "corpus"
SAMPLES = [Path(str(path).removesuffix(".expected.tsv")) for path in sorted(CORPUS.rglob("*.expected.tsv"))]
REFUSED = sorted(CORPUS.glob("*/refuse/*"))


def label(sample):
    return str(sample.relative_to(CORPUS))
