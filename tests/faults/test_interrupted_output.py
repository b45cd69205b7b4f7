"""Promise 6: output is all or nothing, on a disk that is really full."""

import os

import pytest
from support.packs import files_of
from support.tool import refusal

COMMANDS = [
    "pack {} {}",
    "pack {} {} --shard-size 3M",
    "convert {} {} --to safetensors",
    "convert {} {} --to sbgli1 --shard-size 3M",
    "convert {} {} --to modelcontainer --compression zstd",
    "extract {} tensors {}",
]


@pytest.fixture(params=COMMANDS)
def command(request, models):
    source = next(source for source in models if source.suffix == ".tmpack")
    return lambda folder: [*request.param.format(source, f"{folder}/result").split(), "-o", "cache=off"]


def test_a_full_disk(small_disk, command):
    disk = small_disk("5M")
    message = refusal(*command(disk))
    assert f"{disk}/result" in message and "No space left" in message and os.listdir(disk) == []


def test_a_full_disk_spares_what_force_would_replace(small_disk, models):
    kept = small_disk("5M") / "result"
    kept.write_text("earlier")
    assert "No space left" in refusal("pack", next(iter(models)), kept, "--force")
    assert files_of(kept.parent) == {"result": b"earlier"}
