import os
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from support.hub import CHAT_MODEL, download, logits_of
from support.tool import report, run


@pytest.mark.parametrize(("name", "most"), [(CHAT_MODEL, 0.6665), ("openai-community/gpt2", 0.84)])
def test_real_weights_shrink(name, most):
    summary = report("pack", download(name) / "model.safetensors", "p.tmpack")
    print(name, summary)
    assert summary["stored_bytes"] <= most * summary["bytes"]


def test_transformers_loads_from_a_mounted_difference(mount):
    run("pack", download(CHAT_MODEL.removesuffix("-Instruct")), "base.tmpack")
    summary = report("pack", download(CHAT_MODEL), "p.tmpack", "--base", "base.tmpack")
    assert summary["stored_bytes"] <= 0.48 * summary["bytes"]
    run("verify", "p.tmpack", "--against", download(CHAT_MODEL))
    assert np.array_equal(logits_of(mount("p.tmpack") / "files"), logits_of(download(CHAT_MODEL)))


def disk_use(*paths):
    return sum(int(line.split()[0]) for line in subprocess.check_output(["du", "-sB1", *paths]).splitlines())


def add_revision(snapshot):
    """As the Hub's client lays one out: new weights in a new blob, and links to the same blobs for the rest."""
    repository = snapshot.parents[1]
    revision = shutil.copytree(snapshot, repository / "snapshots" / ("f" * 40), symlinks=True)
    weights = bytearray((snapshot / "model.safetensors").read_bytes())
    weights[-(1 << 20) :: 2] = bytes(1 << 19)
    (repository / "blobs" / ("e" * 64)).write_bytes(weights)
    (revision / "model.safetensors").unlink()
    (revision / "model.safetensors").symlink_to(f"../../blobs/{'e' * 64}")
    return revision


def test_a_hub_cache_can_be_replaced_by_its_pack(mount):
    hub = Path("hub").absolute()
    snapshots = [download(name, cache=hub) for name in ("openai-community/gpt2", CHAT_MODEL)]
    snapshots.append(add_revision(snapshots[-1]))
    expected, before = [logits_of(snapshot) for snapshot in snapshots], disk_use("hub")
    assert not np.array_equal(expected[1], expected[2])

    summary = report("pack", "hub", "hub.tmpack")
    run("verify", "hub.tmpack", "--against", "hub")
    shutil.rmtree("hub")
    tree = mount("hub.tmpack")
    for snapshot, logits in zip(snapshots, expected, strict=True):
        assert np.array_equal(logits_of(tree / "files" / snapshot.relative_to(hub)), logits)
    os.makedirs(os.environ["XDG_CACHE_HOME"], exist_ok=True)
    after = disk_use("hub.tmpack", os.environ["XDG_CACHE_HOME"])
    print(summary, before, after)
    assert summary["bytes"] == pytest.approx(before, rel=0.001)
    assert summary["stored_bytes"] == pytest.approx(after, rel=0.02)


def write_llama(path, width=256, tokens=300):
    """A small llama with seeded weights and a vocabulary of bytes."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(128)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(width)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(
        ["<unk>", "<s>", "</s>", *(f"<0x{i:02X}>" for i in range(256)), *(f"w{i}" for i in range(tokens - 259))]
    )
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (tokens - 259))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", random.normal(0, 0.2, (width, width)).astype("f2"))
    for name in ("token_embd", "output"):
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.2, (tokens, width)).astype("f2"))
    for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, "f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_llama_cpp_generates_the_same_text_from_a_mounted_pack(mount):
    def generate(path):
        options = ["-p", "Once", "-n", "120", "--temp", "0", "--ignore-eos", "-no-cnv", "-t", "1"]
        text = subprocess.run(["llama-completion", "-m", path, *options], capture_output=True, check=True).stdout
        return text[:90]  # Its logger may drop the last tokens as it exits.

    write_llama("m.gguf")
    run("pack", "m.gguf", "p.tmpack")
    text = generate("m.gguf")
    assert len(set(text)) > 15 and generate(mount("p.tmpack") / "files/m.gguf") == text
