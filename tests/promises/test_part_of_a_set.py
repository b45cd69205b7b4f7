"""Some of a set's shards are not the model."""

import os

import pytest
from support.interference import run_failing
from support.models import served, weights, write_sharded
from support.servers import scripted_server
from support.tool import refusal, run, tensors_of

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-{number:05}-of-00002.safetensors" for number in (1, 2))
CONVERT = ["convert", "--to", "safetensors"]


@pytest.mark.parametrize(
    "command", [[*CONVERT, "m", "out"], ["extract", "m", "views/model", "out"]], ids=lambda c: c[0]
)
def test_a_half_downloaded_folder_is_not_the_model(command):
    write_sharded("m", weights(4))
    os.unlink(f"m/{INDEX}")
    os.unlink(f"m/{SECOND}")
    assert "one shard" in refusal(*command)


def test_a_forbidden_index_does_not_make_a_shard_the_model():
    write_sharded("m", weights(4))
    with scripted_server() as server:
        server.status_for = lambda path, offset: path == f"m/{INDEX}" and 403
        run(*CONVERT, f"{server.url}/m/{FIRST}", "out")
    assert tensors_of("out") == served(weights(4))


def test_a_broken_link_to_the_index_does_not_make_a_shard_the_model():
    os.unlink(index := write_sharded("m", weights(4)) / INDEX)
    index.symlink_to("gone")
    assert tensors_of(f"m/{FIRST}") == served(weights(4))


def test_an_unreadable_index_of_another_name_does_not_make_a_shard_the_model():
    os.rename(write_sharded("m", weights(4)) / INDEX, "m/weights.json")
    assert run_failing("pread64", "EIO", "m/weights.json", *CONVERT, f"m/{FIRST}", "out").returncode == 0
    assert tensors_of("out") == served(weights(4))
