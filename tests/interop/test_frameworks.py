"""Files that TensorFlow, Keras, Flax and a recent onnx wrote, against what those read from them."""

import os
import pickle
import subprocess

import ml_dtypes  # noqa: F401  It gives NumPy the name bfloat16.
import numpy as np
import pytest
from support.models import dtype_name
from support.tool import PROJECT, report, run, tensors_of

SOURCES = [
    "steps",
    "sliced",
    "v1",
    "saved",
    "no-version",
    "snappy",
    "frozen.pb",
    "float.tflite",
    "int8.tflite",
    "outside.tflite",
    "sparse.tflite",
    "sparse-int8.tflite",
    "model.keras",
    "unzipped",
    "model.weights.h5",
    "sharded",
    "legacy.h5",
    "flax.msgpack",
    "jax.pkl",
    "types.onnx",
]


@pytest.mark.timeout(900)
def test_each_equals_its_own_library(mount, tmp_path):
    command = [PROJECT / "build/frameworks/bin/python", PROJECT / "tests/interop/frameworks/write.py"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(PROJECT / "tests")})
    for source in SOURCES:
        expected = pickle.loads((tmp_path / f"{source}.expected").read_bytes())
        run("pack", source, f"{source}.tmpack")
        for form in [source, f"{source}.tmpack"]:
            ours = mount(form).tensors()
            assert not report("verify", form)["skipped"], form
            for name, (dtype, shape, data) in expected.items():
                found = [ours[name]] if name[0] != "*" else [one for one in ours.values() if one[2] == data]
                assert found[0] == (dtype_name(np.dtype(dtype)) if dtype else found[0][0], shape, data), (form, name)
            assert source.startswith(("saved", "no-version", "sparse")) or ours.keys() == expected.keys(), form

    for source in ["8-bit.tflite", "4-bit.tflite", "2-bit.tflite"]:
        ours = tensors_of(source, "-o", "dequantize")
        for name, (_, shape, data) in pickle.loads((tmp_path / f"{source}.expected").read_bytes()).items():
            assert ours[name] == ("F32", shape, data), (source, name)
