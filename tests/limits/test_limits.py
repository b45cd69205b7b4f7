import gzip
import os
import resource
import subprocess

import numpy as np
import pytest
import zstandard
from limits import hostile, large
from limits.capped import run_capped
from support.models import weights, write_raw_safetensors, write_sbgli1
from support.tool import TOOL, refusal, report, run
from support.writers import gguf_header, torch_tensor, write_sparse_torch

HOSTILE = [
    pytest.param(*case, id=f"{kind}: {name}") for kind, cases in hostile.CASES.items() for name, case in cases.items()
]
LARGE = [
    pytest.param(write, count, unit, id=f"{unit}: {name}")
    for unit, count, writers in large.SCALES
    for name, write in writers.items()
]
ZEROS = 200 << 20


@pytest.mark.parametrize(("write", "message"), HOSTILE)
def test_refused_within_a_gibibyte(write, message):
    outcome = run_capped("verify", write())
    assert outcome.status in (1, 3) and outcome.errors.count("\n") == 1
    assert outcome.errors.startswith("tensormount: m: ") and message in outcome.errors


@pytest.mark.parametrize(("write", "count", "unit"), LARGE)
def test_what_is_promised_opens(mount, effort, write, count, unit):
    count = (
        count if write in (large.safetensors, large.safetensors_set, large.long_header) else effort(count // 20, count)
    )
    tree = mount(write(count))
    tensors = 1 if unit == "bytes of header" else count
    *_, last = large.names(tensors)
    assert os.statvfs(tree.point).f_files == tensors and (tree / "tensors" / last).read_bytes()[:4] == large.VALUE


@pytest.mark.parametrize(
    "target",
    ["safetensors --compression zstd", "marian --compression deflate", "modelcontainer --compression zstd"],
)
def test_a_model_of_zeros_is_no_bomb(target):
    source = write_raw_safetensors("m", {"w": {"dtype": "I8", "shape": [ZEROS], "data_offsets": [0, ZEROS]}})
    os.truncate(source, source.stat().st_size + ZEROS)
    run("convert", source, "out", "--to", *target.split())
    assert run("diff", source, "out", "-o", "cache=off").stdout == "the models are equal: 1 tensor\n"


@pytest.mark.parametrize("compress", [zstandard.compress, lambda content: gzip.compress(content, 1)])
@pytest.mark.parametrize(
    "content",
    [lambda: hostile.npy(np.zeros(ZEROS, "u1")), lambda: gguf_header([(b"m", [ZEROS], 24, 0)]) + bytes(ZEROS)],
)
def test_nor_is_one_that_another_tool_compressed(content, compress):
    assert report("verify", large.written(compress(content())))["bytes"] == ZEROS


@pytest.mark.parametrize("strides", [(1, 15), (0, 0)])
def test_overlapping_strides_cannot_fill_the_disk(strides):
    write_sparse_torch("m", {"w": torch_tensor("0", (10**6, 10**6), strides)}, {"0": 64_000_000})
    assert "would fill the disk" in refusal("cat", "m", "tensors/w")


def test_convert_will_not_write_more_shards_than_can_be_read():
    assert "100000 shards" in refusal(
        "convert", large.safetensors(110_000), "out", "--to", "sbgli1", "--shard-size", "4", status=2
    )


def test_too_little_memory_names_the_file():
    outcome = run_capped("ls", large.safetensors(500_000), cap=100 << 20)
    assert outcome.status == 3 and outcome.errors.startswith("tensormount: m: cannot hold its header")


def test_a_set_may_have_more_shards_than_there_are_descriptors():
    result = subprocess.run(["prlimit", "--nofile=50", TOOL, "ls", large.safetensors_set(100)], capture_output=True)
    assert result.returncode == 0 and result.stdout.count(b"\n") == 100


def test_too_little_address_space_for_the_cache_does_not_discard_it():
    run("cache", "warm", write_sbgli1("set", weights()))
    outcome = run_capped("stats", "set", kind=resource.RLIMIT_AS)
    assert outcome.status == 0 and outcome.errors.count("warning") == 1
    share = report("cache", "info", "set")["source"]
    assert share["cached_bytes"] == share["cacheable_bytes"] > 0
