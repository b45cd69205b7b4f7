"""Checkpoints that Orbax wrote, against what Orbax restores from them."""

import pickle
import subprocess
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives NumPy the name bfloat16.
import numpy as np
import pytest
from support.models import dtype_name
from support.tool import PROJECT, cat, report, run

SOURCES = [f"{kind}-{version}" for kind in ("ocdbt", "folders", "uncompressed", "small-chunks") for version in (2, 3)]
SOURCES += ["deep", "run", "items", "v1"]
FLOAT8 = {"float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}


@pytest.mark.timeout(600)
def test_each_equals_what_orbax_restores(mount):
    writer = PROJECT / "tests/interop/frameworks/write_orbax.py"
    subprocess.run([PROJECT / "build/frameworks/bin/python", writer], check=True)
    for source in SOURCES:
        restored = pickle.loads(Path(f"{source}.expected").read_bytes())
        expected = {
            name: (FLOAT8.get(dtype) or dtype_name(np.dtype(dtype)), shape, data)
            for name, (dtype, shape, data) in restored.items()
        }
        assert mount(source).tensors() == expected, source
        assert not report("ls", source)["skipped"], source
        run("verify", source)
    assert cat("ocdbt-2", "metadata/name") == b"first"
