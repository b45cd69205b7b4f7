"""What people do with their models, after `shrink`."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
import torch
import transformers
from huggingface_hub import file_download, scan_cache_dir
from support.hub import CHAT_MODEL, LOADER_FILES, download, logits_of
from support.llama import generate, write_llama
from support.stores import du, kept, model, packs_in, save, sha256_of, shrunk_files
from support.tool import report, run, wait_until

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


def hf(*arguments):
    return subprocess.run(["hf", *map(str, arguments)], check=True, capture_output=True, text=True).stdout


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
    after = du(store, os.environ["XDG_CACHE_HOME"])
    print(before, after)
    assert after <= 0.59 * before

    listing = scan_cache_dir(hub)
    assert listing.size_on_disk == listed and listing.warnings == []
    download("sentence-transformers/all-MiniLM-L6-v2", cache=hub)
    assert len(report("shrink", hub)["files"]) == 1

    assert BASE_MODEL in hf("cache", "ls", "--cache-dir", hub)
    hf("cache", "verify", CHAT_MODEL, "--cache-dir", hub)
    ((base, names),) = ((sha256, file["links"]) for sha256, file in kept().items() if file["dependents"])
    (doomed,) = (
        one
        for one in listing.repos
        for file in next(iter(one.revisions)).files
        if str(file.file_path.resolve()) in names
    )
    size = du(store / "packs")
    hf("cache", "rm", f"model/{doomed.repo_id}", "--cache-dir", hub, "--yes")
    wait_until(lambda: base not in packs_in(store))
    assert size - du(store / "packs") > 0.2 * before
    del expected[doomed.repo_id]
    ((name, logits),) = expected.items()
    assert np.array_equal(logits_of(download(name, cache=hub)), logits)


def test_blobs_stay_shared_between_repositories(store, monkeypatch):
    """Only the network is replaced: the library itself shares a blob that two repositories have."""
    content = save("weights", model()).read_bytes()
    sha256, transfers = sha256_of("weights"), []
    xet = huggingface_hub.utils.XetFileData(file_hash="ab" * 32, refresh_route="")

    def describe(url, **_):
        return file_download.HfFileMetadata(hashlib.sha1(url.encode()).hexdigest(), sha256, "", len(content), xet)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(file_download, "get_hf_file_metadata", describe)
    monkeypatch.setattr(
        file_download, "xet_get", lambda incomplete_path, **_: transfers.append(incomplete_path.write_bytes(content))
    )
    os.mkdir("hub")
    run("shrink", "hub")
    paths = []
    for name in ["org/first", "org/second"]:
        paths.append(huggingface_hub.hf_hub_download(name, "model.safetensors", cache_dir="hub"))
        run("shrink", "hub")
    assert len(transfers) == 1 and os.path.samefile(*paths)
    assert shrunk_files() == {f"hub/blobs/ab/{xet.file_hash}"}
    hf("cache", "rm", "model/org/first", "--cache-dir", "hub", "--yes")
    run("store", "prune")
    assert sha256_of(paths[1]) == sha256
    hf("cache", "rm", "model/org/second", "--cache-dir", "hub", "--yes")
    wait_until(lambda: not packs_in(store))


def test_llama_cpp_generates_the_same_text_from_a_shrunk_file():
    os.mkdir("m")
    write_llama("m/m.gguf")
    text = generate("m/m.gguf")
    run("shrink", "m/m.gguf")
    assert shrunk_files() == {"m/m.gguf"} and generate("m/m.gguf") == text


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

    os.mkdir("run")
    torch.save(train(), "run/last.pt")
    plain = shutil.copy("run/last.pt", "plain.pt")
    run("shrink", "run")
    assert shrunk_files() == {"run/last.pt"}
    torch.testing.assert_close(train("run/last.pt")["network"], train(plain)["network"], rtol=0, atol=0)


def train_with_trainer(folder, steps, limit=None, resume=None, after_saving=lambda: None):
    class AfterSaving(transformers.TrainerCallback):
        def on_save(self, *_, **__):
            after_saving()

    transformers.set_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=512, **sizes))
    tokens = torch.randint(0, 512, (64, 16))
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=steps,
        save_steps=1,
        save_total_limit=limit,
        learning_rate=1e-5,
        lr_scheduler_type="constant",
        per_device_train_batch_size=2,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    examples = [{"input_ids": row, "labels": row} for row in tokens]
    transformers.Trainer(network, arguments, train_dataset=examples, callbacks=[AfterSaving()]).train(resume)
    return network.state_dict()


def test_trainer_rotates_rewinds_and_resumes_in_a_shrunk_folder(store):
    def shrink():
        run("shrink", "run")

    expected = train_with_trainer("plain", 8, limit=3)
    os.mkdir("run")
    shrink()
    train_with_trainer("run", 5, limit=3, after_saving=shrink)
    assert {"run/checkpoint-4/model.safetensors", "run/checkpoint-4/optimizer.pt"} <= shrunk_files()
    run("store", "unmount"), run("store", "mount")
    resumed = train_with_trainer("run", 8, limit=3, resume="run/checkpoint-3", after_saving=shrink)
    torch.testing.assert_close(resumed, expected, rtol=0, atol=0)
    assert sorted(os.listdir("run")) == sorted(os.listdir("plain")) and du(store) < du("plain")


def test_onnx_with_external_data_shrinks_and_loads():
    weight = np.random.default_rng(0).normal(0, 0.02, (1024, 512)).astype("f4")
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(weight, "w")])
    os.mkdir("m")
    onnx.save(onnx.helper.make_model(graph), "m/model.onnx", save_as_external_data=True, location="model.onnx.data")
    run("shrink", "m")
    assert shrunk_files() == {"m/model.onnx.data"}
    assert np.array_equal(onnx.numpy_helper.to_array(onnx.load("m/model.onnx").graph.initializer[0]), weight)
