import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.hub import CHAT_MODEL, download, logits_of
from support.llama import generate, write_llama
from support.stores import du
from support.tool import report, run


@pytest.mark.parametrize(
    ("name", "flags", "most"),
    [(CHAT_MODEL, [], 0.67), (CHAT_MODEL, ["--smallest"], 0.6665), ("openai-community/gpt2", [], 0.84)],
)
def test_real_weights_shrink(name, flags, most):
    summary = report("pack", download(name) / "model.safetensors", "p.tmpack", *flags)
    print(name, summary)
    assert summary["stored_bytes"] <= most * summary["bytes"]


def test_transformers_loads_from_a_mounted_difference(mount):
    run("pack", download(CHAT_MODEL.removesuffix("-Instruct")), "base.tmpack")
    summary = report("pack", download(CHAT_MODEL), "p.tmpack", "--base", "base.tmpack")
    assert summary["stored_bytes"] <= 0.48 * summary["bytes"]
    run("verify", "p.tmpack", "--against", download(CHAT_MODEL))
    assert np.array_equal(logits_of(mount("p.tmpack") / "files"), logits_of(download(CHAT_MODEL)))


def add_revision(snapshot):
    """As the Hub's client lays one out: new weights in a new blob, and links to the same blobs for the rest."""
    repository = snapshot.parents[1]
    revision = shutil.copytree(snapshot, repository / "snapshots" / ("f" * 40), symlinks=True)
    weights = bytearray((snapshot / "model.safetensors").read_bytes())
    weights[-(1 << 20) :: 2] = bytes(1 << 19)
    blob = hashlib.sha256(weights).hexdigest()
    (repository / "blobs" / blob).write_bytes(weights)
    (revision / "model.safetensors").unlink()
    (revision / "model.safetensors").symlink_to(f"../../blobs/{blob}")
    return revision


def test_a_hub_cache_can_be_replaced_by_its_pack(mount):
    hub = Path("hub").absolute()
    snapshots = [download(name, cache=hub) for name in ("openai-community/gpt2", CHAT_MODEL)]
    snapshots.append(add_revision(snapshots[-1]))
    expected, before = [logits_of(snapshot) for snapshot in snapshots], du("hub")
    assert not np.array_equal(expected[1], expected[2])

    summary = report("pack", "hub", "hub.tmpack")
    run("verify", "hub.tmpack", "--against", "hub")
    shutil.rmtree("hub")
    tree = mount("hub.tmpack")
    for snapshot, logits in zip(snapshots, expected, strict=True):
        assert np.array_equal(logits_of(tree / "files" / snapshot.relative_to(hub)), logits)
    os.makedirs(os.environ["XDG_CACHE_HOME"], exist_ok=True)
    after = du("hub.tmpack", os.environ["XDG_CACHE_HOME"])
    print(summary, before, after)
    assert summary["bytes"] == pytest.approx(before, rel=0.001)
    assert summary["stored_bytes"] == pytest.approx(after, rel=0.02)


def test_llama_cpp_generates_the_same_text_from_a_mounted_pack(mount):
    write_llama("m.gguf")
    run("pack", "m.gguf", "p.tmpack")
    text = generate("m.gguf")
    assert len(set(text)) > 15 and generate(mount("p.tmpack") / "files/m.gguf") == text
