"""The Python package with the frameworks that its users have."""

import doctest
import os
import re
from contextlib import ExitStack
from pathlib import Path

import fsspec
import numpy as np
import pytest
import safetensors.torch
import tensormount
import torch
from support import trainers
from support.hub import CHAT_MODEL, download
from support.packs import pack_model
from support.servers import metered
from support.tool import PROJECT
from tensormount.fsspec import TensormountFileSystem

# An installed package has an entry point for this, which tests/shipping tries.
fsspec.register_implementation("tensormount", TensormountFileSystem, clobber=True)

TYPES = [
    "bool",
    "uint8",
    "int16",
    "uint32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e8m0fnu",
]


def described(tensor):
    return tensor.dtype, tensor.shape, tensor.contiguous().reshape(-1).view(torch.uint8).tolist()


def test_the_manuals_examples(fuse):
    Path("smol").symlink_to(download(CHAT_MODEL))
    text = "".join(re.findall(r"```pycon\n(.*?)```", (PROJECT / "docs/library.md").read_text(), re.DOTALL))
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "library.md", None, 0))
    assert result.attempted > 15 and result.failed == 0


def test_torch_gets_what_safetensors_gives_it():
    tensors = {name: torch.arange(1, 13).reshape(3, 4).to(getattr(torch, name)) for name in TYPES}
    tensors |= {"scalar": torch.tensor(2.0).bfloat16(), "empty": torch.empty(0, 3).bfloat16()}
    pairs = {"pairs": torch.arange(12, dtype=torch.uint8).reshape(3, 4).view(torch.float4_e2m1fn_x2)}
    safetensors.torch.save_file(tensors | pairs, "m")
    expected = {name: described(tensor) for name, tensor in safetensors.torch.load_file("m").items()}
    assert {name: described(tensor) for name, tensor in tensormount.load_file("m").items()} == expected

    model = tensormount.open("m")
    for name in tensors:
        assert described(model[name].torch()) == described(torch.from_dlpack(model[name])) == expected[name]
    with tensormount.safe_open("m", "pt") as ours, safetensors.safe_open("m", "pt") as theirs:
        for name, key in [(name, key) for name in TYPES for key in (np.s_[1], np.s_[:, 1:3], np.s_[..., 2])]:
            assert described(ours.get_slice(name)[key]) == described(theirs.get_slice(name)[key])
    assert tensormount.load_file("m", "meta", backend="pread")["bfloat16"].is_meta


@pytest.mark.parametrize(
    "key",
    [np.s_[0, :, [1, 2]], np.s_[[1, 0], :, -1], np.s_[1, ..., [0, 2]], np.s_[0, None, [1, 2]], np.s_[1, 2, 0, 1]],
    ids=str,
)
def test_a_slice_follows_the_rules_of_torch(key):
    tensor = torch.arange(72).reshape(2, 3, 3, 4)
    safetensors.torch.save_file({"w": tensor}, "m")
    assert described(tensormount.safe_open("m", "pt").get_slice("w")[key]) == described(tensor[key])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_tensor_is_a_data_set(start):
    array = np.random.default_rng(0).random((64, 20_000), "f4")
    tensor = tensormount.open(pack_model("m", {"rows": array}))["rows"]
    assert np.array_equal(tensor[0], array[0])
    loader = torch.utils.data.DataLoader(tensor, batch_size=8, num_workers=2, multiprocessing_context=start)
    assert np.array_equal(torch.cat(list(loader)), array)


@pytest.fixture
def shared(upload, endpoint):
    """Weights in a pack on S3, and a check that three readers, each by its own way there, fetched a third each."""
    arrays = {name: np.random.default_rng(seed).random((3 * 4096, 1024), "f4") for seed, name in enumerate("ab")}
    Path("shared").mkdir()
    size = pack_model("m", arrays).rename("shared/m.tmpack").stat().st_size
    with ExitStack() as stack:
        relays = [stack.enter_context(metered(endpoint)) for _ in range(3)]
        yield arrays, upload(Path("shared")) + "/m.tmpack", [relay.url for relay in relays]
        # Each end of a reader's two parts is rounded out to a MiB, and it needs the manifest.
        assert all(-1 < (sum(relay.sent) - size / 3) / 2**20 < 5 for relay in relays)


def test_each_dask_worker_fetches_only_its_part(shared):
    import dask.array
    from dask.distributed import Client

    arrays, url, endpoints = shared
    with Client(n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        workers = list(client.nthreads())
        for worker, endpoint in zip(workers, endpoints, strict=True):
            client.run(lambda url: os.environ.update(AWS_ENDPOINT_URL_S3=url), endpoint, workers=[worker])
        for name, tensor in tensormount.open(url).items():
            blocks = dask.array.from_array(tensor, chunks=(4096, -1)).blocks
            parts = [client.compute(blocks[number], workers=worker) for number, worker in enumerate(workers)]
            assert np.array_equal(np.concatenate(client.gather(parts)), arrays[name])


def test_each_rank_loads_only_its_rows(shared):
    arrays, url, endpoints = shared
    trainers.launch(3, trainers.load_own_rows, "job", [Path(tensormount.__file__).parents[1], url, *endpoints])
    whole = torch.load("job/whole.pt")
    assert all(np.array_equal(whole[name], array) for name, array in arrays.items())


def test_each_dask_worker_fetches_only_its_part_of_the_zarr_view(shared):
    import dask.array
    from dask.distributed import Client

    arrays, url, endpoints = shared
    with Client(n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        workers = list(client.nthreads())
        for worker, endpoint in zip(workers, endpoints, strict=True):
            client.run(lambda url: os.environ.update(AWS_ENDPOINT_URL_S3=url), endpoint, workers=[worker])
        for name, array in arrays.items():
            whole = dask.array.from_zarr(f"tensormount://views/zarr/{name}::{url}")
            thirds = [whole[4096 * number : 4096 * (number + 1)].max(axis=1) for number in range(3)]
            parts = [client.compute(third, workers=worker) for third, worker in zip(thirds, workers, strict=True)]
            assert np.array_equal(np.concatenate(client.gather(parts)), array.max(axis=1))


def test_fsspec_chains_over_http(server):
    pack_model("m", {"w": np.arange(5)}).rename(server.root / "m.tmpack")
    with fsspec.open(f"tensormount://views/npy/w.npy::{server.url}/m.tmpack") as file:
        assert np.load(file).tolist() == [0, 1, 2, 3, 4]
