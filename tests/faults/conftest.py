import gzip

import numpy as np
import pytest
from support.models import weights, write_safetensors, write_sbgli1
from support.tool import run


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """{source: {name: bytes}} for each way in which blocks reach the cache. They share a folder, and no content."""
    folder = tmp_path_factory.mktemp("models")
    plain = tmp_path_factory.mktemp("plain") / "model.safetensors"
    arrays = {name: weights(5, 800, 1000, seed) for seed, name in enumerate(["set", "m.tmpack", "m.npz", "m.gz"])}
    write_sbgli1(folder / "set", arrays["set"], chunk_bytes=300_000)
    run("pack", write_safetensors(plain, arrays["m.tmpack"]), folder / "m.tmpack")
    np.savez_compressed(folder / "m.npz", **arrays["m.npz"])
    (folder / "m.gz").write_bytes(gzip.compress(write_safetensors(plain, arrays["m.gz"]).read_bytes(), 1))
    return {folder / name: {key: array.tobytes() for key, array in model.items()} for name, model in arrays.items()}
