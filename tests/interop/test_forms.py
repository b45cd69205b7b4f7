"""Other forms of a model as the real quantisers and trainers write them, and bases that the Hub's client downloaded."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import gguf
import pytest
import torch
import transformers
from interop.test_quantised import calibrate
from safetensors.torch import load_file, save_file
from support.hub import CHAT_MODEL, download
from support.llama import convert, generate, quantise, write_llama
from support.packs import files_of, restored
from support.stores import du, hashes_of, pack_of, sha256_of, shrunk_files
from support.tool import refusal, report, run
from support.trainers import launch, train_with_zero

WEIGHTS, ZERO_WEIGHTS = "model.safetensors", "mp_rank_00_model_states.pt"
# In each block. They are the quantiser's own choice, and so cannot be predicted.
SCALE_BYTES = {"Q4_0": 2, "Q4_1": 4, "Q5_0": 2, "Q5_1": 4, "Q8_0": 2}
SCALE_BYTES |= {"Q2_K": 20, "Q3_K": 14, "Q4_K": 16, "Q5_K": 16, "Q6_K": 18}


def share_beside(base, path):
    """Of the file's size, in percent, for a pack that is seen to give the file back."""
    run("pack", path, "second.tmpack", "--base", base)
    assert restored("second.tmpack", "-o", f"bases={Path(base).parent}") == {Path(path).name: Path(path).read_bytes()}
    return 100 * os.path.getsize("second.tmpack") / os.path.getsize(path)


def remount():
    run("store", "unmount")
    run("store", "mount")


def test_a_model_and_three_quantisations_take_less_disk_than_the_model_did(store):
    snapshot = download(CHAT_MODEL)
    os.mkdir("models")
    alone = du(shutil.copy(snapshot / WEIGHTS, "models"))
    source = convert(snapshot, "BF16.gguf")
    paths = [quantise(source, f"models/{kind}.gguf", kind) for kind in ("Q8_0", "Q6_K", "Q4_K_M")]
    hashes, texts = hashes_of("models"), [generate(path, 40) for path in paths]
    assert all(len(text) == 90 for text in texts)

    run("shrink", "models")
    remount()
    assert shrunk_files() == hashes.keys()
    assert du(store) < alone
    assert [generate(path, 40) for path in paths] == texts
    assert hashes_of("models") == hashes


@pytest.mark.parametrize("kind", SCALE_BYTES)
def test_each_ggml_type_costs_at_most_a_point_more_than_its_scales(kind):
    write_llama("source.gguf", width=512)
    path = quantise("source.gguf", "quantised.gguf", kind, "--pure")
    assert {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors} == {kind, "F32"}
    _, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    assert share_beside("source.gguf", path) <= 100 * SCALE_BYTES[kind] / block_bytes + 1


def small_llama(width, inner):
    torch.manual_seed(0)
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": 2, "num_attention_heads": 4}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=64, **sizes)).bfloat16()


def assert_fp8_is_predicted(tensors):
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, "fp8.safetensors")
    codes = sum(tensor.numel() for tensor in tensors.values() if tensor.dtype == torch.float8_e4m3fn)
    assert codes > 0.9 * os.path.getsize("fp8.safetensors")
    assert share_beside(f"base/{WEIGHTS}", "fp8.safetensors") <= 3


@pytest.mark.parametrize("preset", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK"])
def test_fp8_from_compressed_tensors(preset):
    """By tensor, by row, and by blocks that do not divide the matrices."""
    model = small_llama(576, 1000)
    model.save_pretrained("base")
    calibrate(model, preset).compress_model(model)
    assert_fp8_is_predicted(model.state_dict())


@pytest.mark.parametrize("scale_format", ["float", "ue8m0"])
def test_fp8_from_transformers(scale_format):
    from transformers.integrations.finegrained_fp8 import Fp8Quantize
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    model = small_llama(512, 1024)
    model.save_pretrained("base")
    quantiser = FineGrainedFP8HfQuantizer(transformers.FineGrainedFP8Config(scale_fmt=scale_format))
    assert_fp8_is_predicted(Fp8Quantize(quantiser).convert(model.state_dict()))


@pytest.fixture(scope="module")
def zero_checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero")
    small_llama(576, 1000).save_pretrained(folder / "start")
    launch(2, train_with_zero, folder / "saved", [folder / "start", 2])
    return folder / "saved/step-1"


def test_a_pack_of_a_zero_checkpoint_gets_its_weights_from_its_masters(zero_checkpoint):
    run("pack", zero_checkpoint, "whole.tmpack")
    run("pack", zero_checkpoint, "masters.tmpack", "--exclude", ZERO_WEIGHTS)
    assert restored("whole.tmpack") == files_of(zero_checkpoint)
    cost = os.path.getsize("whole.tmpack") - os.path.getsize("masters.tmpack")
    assert 0 < cost <= 0.02 * os.path.getsize(zero_checkpoint / ZERO_WEIGHTS)


def test_a_shrunk_zero_checkpoint_gets_its_weights_from_its_masters(zero_checkpoint, store):
    weights = shutil.copytree(zero_checkpoint, Path("run/step-1")) / ZERO_WEIGHTS
    hashes = hashes_of("run")
    run("shrink", "run")
    remount()
    assert shrunk_files() == hashes.keys() and hashes_of("run") == hashes
    assert os.path.getsize(pack_of(store, weights)) <= 0.02 * os.path.getsize(weights)


@pytest.fixture(scope="module")
def fine_tune(tmp_path_factory):
    """Its pack, which rests on the plain download in the author's Hub cache, and the hash of its weights."""
    folder, snapshot = tmp_path_factory.mktemp("author"), download(CHAT_MODEL)
    torch.manual_seed(0)
    tensors = load_file(snapshot / WEIGHTS)
    tuned = {name: one + 1e-4 * torch.randn_like(one) for name, one in tensors.items() if "self_attn" in name}
    save_file(tensors | tuned, folder / WEIGHTS, {"format": "pt"})
    run("pack", folder / WEIGHTS, folder / "tuned.tmpack", "--base", snapshot)
    assert os.path.getsize(folder / "tuned.tmpack") < 0.1 * os.path.getsize(folder / WEIGHTS)
    return folder / "tuned.tmpack", sha256_of(folder / WEIGHTS)


@pytest.fixture
def readers_hub(store, monkeypatch):
    """Where the Hub's client keeps its downloads for a user who has set nothing but HOME."""
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    Path.home().mkdir()
    return Path.home() / ".cache/huggingface/hub"


def assert_opens(mount, source, sha256):
    mounted = mount(source, "cache=off")
    assert sha256_of(mounted / "files" / WEIGHTS) == sha256
    mounted.unmount()


def test_a_fine_tune_opens_with_the_readers_own_download(fine_tune, readers_hub, mount, server):
    pack, sha256 = fine_tune
    sources = [shutil.copy(pack, server.root), f"{server.url}/{pack.name}"]
    download(CHAT_MODEL, cache=readers_hub)
    for source in sources:
        (base,) = report("info", source)["base_files"]
        assert base["repository"] == CHAT_MODEL and Path(base["found"]).is_relative_to(readers_hub)
        assert_opens(mount, source, sha256)

    run("shrink", readers_hub)
    remount()
    assert len(shrunk_files()) == 1
    for source in sources:
        assert_opens(mount, source, sha256)


def test_the_command_in_the_error_fetches_the_missing_base(fine_tune, readers_hub, mount):
    pack, sha256 = fine_tune
    received = shutil.copy(pack, ".")
    (command,) = re.findall("`(hf download .*?)`", refusal("verify", received))
    assert CHAT_MODEL in command and not readers_hub.exists()
    subprocess.run(shlex.split(command), check=True, capture_output=True)
    assert_opens(mount, received, sha256)
