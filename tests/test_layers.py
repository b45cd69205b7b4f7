import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.tool import PROJECT


@pytest.mark.parametrize(
    ("file", "include", "is_allowed"),
    [
        ("lib/source/x.cc", '"cache/key.h"', True),
        ("fs/daemon/x.cc", "<fuse_lowlevel.h>", True),
        ("lib/cache/x.h", '"source/source.h"', False),
        ("lib/formats/onnx/x.cc", '"../../pack/pack.h"', False),
        ("lib/ops/x.cc", "<fuse_lowlevel.h>", False),
        ("lib/unlisted/x.cc", "<string>", False),
    ],
)
def test_the_layer_check_tells_right_from_wrong(file, include, is_allowed):
    shutil.copytree(PROJECT / "docs", "docs")
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(f"#include {include}\n")
    result = subprocess.run([sys.executable, PROJECT / "scripts/check_layers.py", "."], capture_output=True, text=True)
    assert (result.returncode == 0) == is_allowed and result.stderr.startswith(file) != is_allowed


def test_every_kind_of_source_is_in_the_conformance_test():
    code = "".join(file.read_text() for file in (PROJECT / "lib").rglob("*.cc"))
    classes = set(
        re.findall(r"class (?:\w+::)?(\w+) final : public (?:Source|Filter|BlockSource|CheckedWhole)\b", code)
    )
    tested = set(re.findall(r'\{"([A-Za-z0-9]+)\w*", ', (PROJECT / "tests/source/kinds.cc").read_text()))
    # These hold zeros or a picture, and cannot be given other bytes.
    assert classes - tested == {"ZeroSource", "PaddedStart", "PictureSource"}
