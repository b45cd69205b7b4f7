"""TENSORMOUNT_MODEL names another model, such as openai-community/gpt2."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.hub import download, write_ollama
from support.llama import generate, write_llama
from support.models import served
from support.system import in_own_system
from support.tool import run

MODEL = os.environ.get("TENSORMOUNT_MODEL", "sentence-transformers/all-MiniLM-L6-v2")
MEMORY = 32 << 20


def test_a_hub_cache_folder_equals_the_safetensors_library(mount):
    snapshot = download(MODEL)
    assert mount(snapshot.parents[1]).tensors() == served(load_file(snapshot / "model.safetensors"))


def test_the_hub_itself_gives_what_was_downloaded(mount):
    assert mount(f"hf://{MODEL}").tensors() == served(load_file(download(MODEL) / "model.safetensors"))
    assert "the Hub's listing" in run("verify", f"hf://{MODEL}/model.safetensors").stdout


def test_llama_cpp_runs_a_model_of_ollama(mount):
    write_llama("m.gguf")
    write_ollama("models", "registry.ollama.ai/library/tiny/latest", [("model", Path("m.gguf").read_bytes())])
    assert generate(mount("models", "collection") / "tiny:latest/files/model.gguf") == generate("m.gguf")


@pytest.mark.parametrize(
    "target",
    ["sbgli1 --shard-size 30M", "modelcontainer --compression zstd --shard-size 30M", "marian --compression deflate"],
)
def test_conversions_read_the_same_through_mount_cat_and_dd(root, target):
    arrays = load_file(download(MODEL) / "model.safetensors")
    arrays = {name: array for name, array in arrays.items() if array.dtype == np.float32}  # All that SBGLI1 holds.
    save_file(arrays, "floats.safetensors")
    run("convert", "floats.safetensors", "out", "--to", *target.split())
    Path("names").write_text("".join(f"{name} {array.nbytes // 3 | 1}\n" for name, array in arrays.items()))

    result = in_own_system(f"""
        mkdir /mnt/a
        mount -t tensormount out /mnt/a -o memory={MEMORY}
        pid=$(grep -oP '"pid": \\K[0-9]+' /mnt/a/.status.json)
        while grep RssAnon /proc/$pid/status; do sleep 0.01; done > memory 2> /dev/null &
        tac names | while read -r name offset; do
          dd if=/mnt/a/tensors/$name bs=70001 count=3 skip=$offset iflag=skip_bytes,fullblock status=none | sha256sum
          cat /mnt/a/tensors/$name | sha256sum
        done
        tensormount unmount /mnt/a
    """)
    expected = []
    for array in reversed(arrays.values()):
        data = array.tobytes()
        expected += [data[len(data) // 3 | 1 :][: 3 * 70001], data]
    assert result.stdout.split()[::2] == [hashlib.sha256(data).hexdigest() for data in expected]
    peak = max(int(line.split()[1]) << 10 for line in Path("memory").read_text().splitlines())
    print(f"peak anonymous memory: {peak >> 20} MiB")
    assert peak < MEMORY + (64 << 20)
