"""Whichever JSON file an edit has broken, the message names the cause and the line."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.hub import write_ollama
from support.models import weights, write_safetensors, write_sharded
from support.tool import refusal

EDITS = {
    "comma": (lambda text: text.replace("{\n", "{\n\n,", 1).encode(), "line 3, column 1: "),
    "comment": (lambda text: text.replace("{\n", "{\n  // mine\n", 1).encode(), "line 2, column 3: it has a comment"),
    "hash": (lambda text: text.replace("{\n", "{ # mine\n", 1).encode(), "line 1, column 3: it has a comment"),
    "fence": (lambda text: f"```json\n{text}\n```".encode(), "a Markdown fence"),
    "utf-16-le": (lambda text: text.encode("utf-16-le"), "UTF-16"),
    "utf-16-be": (lambda text: text.encode("utf-16-be"), "UTF-16"),
}


def shard_index():
    index = write_sharded("set", weights()) / "model.safetensors.index.json"
    return index, [index]


def configuration():
    Path("m").mkdir()
    write_safetensors("m/model.safetensors", {"a.qweight": np.zeros((8, 8), "i4")})
    Path("m/config.json").write_text('{"quantization_config": {"quant_method": "gptq"}}')
    return Path("m/config.json"), ["m", "-o", "dequantize"]


def adapter_configuration():
    Path("a").mkdir()
    write_safetensors("a/adapter_model.safetensors", weights(1))
    Path("a/adapter_config.json").write_text('{"peft_type": "LORA"}')
    return Path("a/adapter_config.json"), [write_safetensors("m.safetensors", weights(1)), "-o", "lora=a"]


def ollama_manifest():
    write_ollama("store", "registry.ollama.ai/library/m/latest", [("model", b"")])
    return Path("store/manifests/registry.ollama.ai/library/m/latest"), ["ollama://m"]


@pytest.mark.parametrize("write", [shard_index, configuration, adapter_configuration, ollama_manifest])
@pytest.mark.parametrize("edit", EDITS)
def test_the_message_names_the_cause(write, edit, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", "store")
    file, arguments = write()
    change, words = EDITS[edit]
    file.write_bytes(change(json.dumps(json.loads(file.read_text()), indent=2)))
    message = refusal("ls", *arguments)
    assert words in message and file.name in message and "byte 0" not in message
