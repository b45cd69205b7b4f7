"""What people do with their models, after `shrink`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import scan_cache_dir
from support.hub import CHAT_MODEL, LOADER_FILES, download, logits_of
from support.llama import generate, write_llama
from support.stores import du, kept
from support.tool import report, run

pytestmark = pytest.mark.usefixtures("store")

BASE_MODEL = CHAT_MODEL.removesuffix("-Instruct")


def logits_by_name(name, hub, is_offline):
    """In a new process, since the libraries read their settings as they are imported."""
    script = f"import numpy, support.hub as hub; numpy.save('logits', hub.logits_of('{name}'))"
    settings = {
        "HF_HUB_CACHE": str(hub),
        "HF_HUB_OFFLINE": str(int(is_offline)),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)
    return np.load("logits.npy")


def blobs_of(hub):
    return {path: path.lstat().st_ino for path in hub.glob("*/blobs/*")}


def test_a_shrunk_hub_cache_is_still_a_hub_cache(store):
    hub = Path("hub").absolute()
    for name in (BASE_MODEL, CHAT_MODEL):
        download(name, [*LOADER_FILES, "special_tokens_map.json"], hub)
    expected = {name: logits_of(download(name, cache=hub)) for name in (BASE_MODEL, CHAT_MODEL)}
    before, listed = du(hub), scan_cache_dir(hub).size_on_disk

    estimate, result = report("shrink", hub, "--dry-run"), report("shrink", hub)
    assert abs(estimate["disk_bytes_after"] - result["disk_bytes_after"]) < 0.03 * before
    blobs = blobs_of(hub)
    assert np.array_equal(logits_by_name(BASE_MODEL, hub, is_offline=True), expected[BASE_MODEL])
    assert np.array_equal(logits_by_name(CHAT_MODEL, hub, is_offline=False), expected[CHAT_MODEL])
    assert blobs_of(hub) == blobs, "nothing was downloaded again"
    os.makedirs(os.environ["XDG_CACHE_HOME"], exist_ok=True)
    after = du(hub, store, os.environ["XDG_CACHE_HOME"])
    print(before, after)
    assert after <= 0.59 * before

    listing = scan_cache_dir(hub)
    assert listing.size_on_disk == listed and listing.warnings == []
    download("sentence-transformers/all-MiniLM-L6-v2", cache=hub)
    assert len(report("shrink", hub)["files"]) == 1

    (base,) = (sha256 for sha256, file in kept().items() if file["dependents"])
    (doomed,) = (one for one in listing.repos if Path(kept()[base]["links"][0]).is_relative_to(one.repo_path))
    listing.delete_revisions(*(revision.commit_hash for revision in doomed.revisions)).execute()
    assert [file["sha256"] for file in report("store", "prune")["unlinked"]] == [base]
    assert report("store", "prune", "--yes")["freed_bytes"] > 0.2 * before
    del expected[doomed.repo_id]
    ((name, logits),) = expected.items()
    assert np.array_equal(logits_of(download(name, cache=hub)), logits)


def test_llama_cpp_generates_the_same_text_from_a_shrunk_file():
    write_llama("m.gguf")
    text = generate("m.gguf")
    run("shrink", "m.gguf")
    assert Path("m.gguf").is_symlink() and generate("m.gguf") == text


@pytest.mark.parametrize("mmap", [False, True])
def test_training_resumes_from_a_shrunk_checkpoint(mmap):
    def train(checkpoint=None):
        torch.manual_seed(0)
        network = torch.nn.Linear(512, 512)
        optimizer = torch.optim.AdamW(network.parameters())
        if checkpoint:
            state = torch.load(checkpoint, mmap=mmap)
            network.load_state_dict(state["network"])
            optimizer.load_state_dict(state["optimizer"])
        for _ in range(3):
            optimizer.zero_grad()
            network(torch.randn(8, 512)).square().mean().backward()
            optimizer.step()
        return {"network": network.state_dict(), "optimizer": optimizer.state_dict()}

    torch.save(train(), "last.pt")
    plain = shutil.copy("last.pt", "plain.pt")
    run("shrink", "last.pt")
    assert Path("last.pt").is_symlink()
    torch.testing.assert_close(train("last.pt")["network"], train(plain)["network"], rtol=0, atol=0)
