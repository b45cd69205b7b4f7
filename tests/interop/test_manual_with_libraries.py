"""Runs the manual's examples that need transformers or zarr. tests/cli/test_manual.py runs the others."""

import re
from pathlib import Path

import pytest
import tensormount
import torch
from safetensors.torch import load_file, save_file
from support.checkpoints import write_dcp
from support.manual import Section
from support.services import mock_s3
from support.tool import run
from transformers import AutoModelForCausalLM, LlamaConfig

pytestmark = pytest.mark.usefixtures("store")  # Unmounts what an example leaves mounted.


def save_model(folder):
    config = LlamaConfig(vocab_size=512, hidden_size=64, intermediate_size=96, num_hidden_layers=1)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return load_file(f"{folder}/model.safetensors")


def test_transformers_loads_a_mounted_pack():
    save_model("SmolLM2-135M")
    assert "MISSING" not in Section("packs", "Packs").run_next()[-1]


def test_transformers_loads_a_step():
    tensors = save_model("run/step-200")
    Path("run/step-200/model.safetensors").unlink()
    write_dcp("run/step-200", {f"model.{name}": tensor.numpy() for name, tensor in tensors.items()})
    assert "MISSING" not in Section("checkpoints", "Evaluate a step").run_next()[-1]


def test_zarr_opens_a_mount():
    save_file({"wpe.weight": torch.ones(5, 3)}, "gpt2")
    run("gpt2", "mnt")
    assert Section("recipes", "Open a model as Zarr").run_next()[0] == "(5, 3)\n"


def test_the_readmes_python(monkeypatch):
    tensors, embedding = save_model("m"), torch.rand(20, 4)
    run("pack", "m", "model.tmpack")
    tensormount.save_file(tensors, "step-1.tmpack")
    Path("bucket").mkdir()
    tensormount.save_file({"wte.weight": embedding}, "bucket/model.tmpack")
    names = {"tensormount": tensormount, "AutoModelForCausalLM": AutoModelForCausalLM}
    with mock_s3() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", server.keys["id"][0])
        exec(re.search(r"```python\n(.*?)```", Section("README", "Without FUSE").text, re.DOTALL)[1], names)
    assert names["rows"].tolist() == embedding[:8].tolist()
    assert tensormount.diff("step-2.tmpack", "step-1.tmpack").equal
    assert Path("step-2.tmpack").stat().st_size < Path("step-1.tmpack").stat().st_size / 4
