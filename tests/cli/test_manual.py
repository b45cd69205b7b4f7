"""Runs the manual's shell examples, as its pages have them, on small models."""

import json
import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import quantised
from support.adapters import MERGED, A, B, W, pair, write_adapter
from support.checkpoints import write_by_rank, write_dcp
from support.damage import zero
from support.hub import write_ollama
from support.manual import PAGES, Section, examples_in, sections_of
from support.models import served, weights, write_safetensors
from support.orbax import mark_step, write_orbax
from support.packs import files_of, restored, tuned
from support.stores import add_to_hub_cache, daemon_of, model, pack_of, save, shrunk_files, write_run
from support.tool import (
    assert_eio,
    cat,
    is_mounted,
    is_running,
    is_served,
    report,
    run,
    tensors_of,
    wait_until,
)
from support.writers import gguf_header, gguf_string

# tests/interop/test_manual_with_libraries.py runs the Python lines.
NEEDS_MORE = ("docker ", "python -c 'import zarr", "python -c 'from transformers", "python -c 'import transformers")
TESTED_SECTIONS = {("first-steps", "Install")}  # By tests/shipping.

pytestmark = pytest.mark.usefixtures("store")  # Gives each test its own home, and unmounts what it leaves mounted.


@pytest.fixture
def section(request):
    section = Section(*request.param, skipped=NEEDS_MORE)
    yield section
    assert not section.examples, "the test did not run every example of its section"


def runs(page, heading):
    TESTED_SECTIONS.add((page, heading))
    return pytest.mark.parametrize("section", [(page, heading)], indirect=True, ids=[page])


def test_every_example_has_a_test():
    sections = {(page, heading) for page in PAGES for heading, text in sections_of(page).items() if examples_in(text)}
    assert sections == TESTED_SECTIONS


@pytest.fixture
def gpt2():
    names = ["wte.weight", "wpe.weight", "h.0.attn.c_attn.weight", "h.0.mlp.c_fc.weight", "h.3.mlp.c_fc.weight"]
    tensors = dict(zip(names, weights(5, 16, 400).values(), strict=True))
    save("gpt2/model.safetensors", tensors)
    return tensors


@pytest.fixture
def smol():
    save("SmolLM2-135M/model.safetensors", model())
    Path("SmolLM2-135M/config.json").write_text("{}")
    return Path("SmolLM2-135M")


@pytest.fixture
def smol_pack(smol):
    run("pack", smol, "smol.tmpack")
    return Path("smol.tmpack")


@pytest.fixture
def shrunk_run():
    """Shrinks `runs`, and returns its files as they were."""
    write_run("runs", 2)
    files = files_of("runs")
    run("shrink", "runs")
    return files


@pytest.fixture
def hub_cache(monkeypatch):
    """The default place of the Hugging Face cache, in this test's home."""
    for name in ["XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"]:
        monkeypatch.delenv(name, raising=False)
    return Path.home() / ".cache/huggingface/hub"


@runs("README", "tensormount")
def test_the_readmes_first_mount(section, gpt2, hub_cache):
    del section.examples[:2]  # tests/test_demo.py and tests/shipping build and install the program.
    add_to_hub_cache(hub_cache, "gpt2", gpt2)
    (hub_cache / "models--org--gpt2").rename(hub_cache / "models--openai-community--gpt2")
    _, listing, row, values, _ = section.run_next()
    assert "  ".join(listing.split()) in section.text
    assert row.startswith("tensors/wte.weight\tF32\t16x400\t")
    assert np.array_equal(np.array(values.split(), "f4"), gpt2["wte.weight"][0, :3])


@runs("README", "Shrink a folder of models")
def test_the_readmes_shrink(section, hub_cache):
    add_to_hub_cache(hub_cache, "base", model())
    add_to_hub_cache(hub_cache, "tuned", tuned(model()))
    files = files_of(hub_cache)
    (output,) = section.run_next()
    assert re.search(r"% +models--org--tuned", output)
    assert len(shrunk_files()) == 2 and files_of(hub_cache) == files


@runs("first-steps", "Mount a model")
def test_first_mount(section, gpt2):
    info, _, table, _ = section.run_next({"MODEL": "gpt2"})
    assert "safetensors" in info and re.search(r"tensors/wte.weight +F32 +16x400", table)
    assert not Path("mnt").exists()


@runs("recipes", "Look inside")
def test_look_inside(section, gpt2):
    info, listing = section.run_next()
    assert f"{sum(tensor.size for tensor in gpt2.values()):,}" in info
    assert "h.0.attn.c_attn.weight" in listing and "wte" not in listing


@runs("recipes", "Load one tensor with NumPy")
def test_load_one_tensor(section, gpt2):
    assert section.run_next()[1] == f"{gpt2['wte.weight'][0, :3]}\n"


@runs("recipes", "Open a model as Zarr")
def test_zarr_group(section, gpt2):
    run("gpt2", "mnt")
    assert Path("mnt/views/zarr/wpe.weight/zarr.json").exists()
    section.run_next()
    assert not Path("mnt").exists()


@runs("recipes", "Get every tensor as .npy, without FUSE")
def test_extract_arrays(section, gpt2):
    assert section.run_next()[1] == "wpe.weight.npy\nwte.weight.npy\n"
    assert np.array_equal(np.load("arrays/wpe.weight.npy"), gpt2["wpe.weight"])


@runs("recipes", "See the distributions")
def test_distributions(section, gpt2):
    (table,) = section.run_next()
    assert "h.0.mlp.c_fc.weight" in table and "h.3" not in table


@runs("recipes", "Find the NaN")
def test_find_the_nan(section, gpt2):
    gpt2["h.3.mlp.c_fc.weight"][12, 345] = np.nan
    save("diverged.safetensors", gpt2)
    (output,) = section.run_next()
    assert "[12,345]" in output and "wte" not in output and "1" in output.splitlines()


@runs("recipes", "Halve a model, and measure the rounding error")
def test_halve_a_model(section, gpt2):
    _, changes, verdict = section.run_next({"--sort error": "--sort error; test $? = 1"})
    assert "F32 -> BF16" in changes and "equal" in verdict


@runs("recipes", "Serve a pack to a container")
def test_serve_a_pack(section, smol, smol_pack, root):
    section.run_next({"sudo ": "", "/mnt/smol": "for-containers"})
    assert files_of("for-containers/files") == files_of(smol)
    section.run_next({"/model": "model"})
    assert files_of("model") == files_of(smol)


@runs("views", "Views")
def test_a_view(section, gpt2):
    assert section.run_next()[1] == "(16, 400)\n"


@runs("packs", "Packs")
def test_pack_and_mount(section, smol):
    assert "pin=" in section.run_next()[0]
    assert files_of("mnt/files") == files_of(smol)


@runs("packs", "Differences")
def test_a_difference(section, smol_pack):
    save("SmolLM2-135M-Instruct/model.safetensors", tuned(model()))
    assert "smol.tmpack" in section.run_next()[0]
    assert Path("instruct.tmpack").stat().st_size < 0.6 * smol_pack.stat().st_size
    assert restored("instruct.tmpack") == files_of("SmolLM2-135M-Instruct")


def q8_0_gguf(matrix):
    values = matrix.reshape(-1, 32)
    scales = np.abs(values).max(axis=1, keepdims=True) / 127
    blocks = np.hstack([scales.astype("f2").view("i1"), np.round(values / scales).astype("i1")])
    return gguf_header([(b"weight", matrix.shape, 8, 0)]) + blocks.tobytes()


@runs("packs", "Other forms of a model")
def test_a_quantised_form(section, smol_pack):
    content = q8_0_gguf(model()["layer.0.weight"])
    Path("smol-Q8_0.gguf").write_bytes(content)
    section.run_next()
    assert Path("q8.tmpack").stat().st_size < len(content) / 4
    assert restored("q8.tmpack") == {"smol-Q8_0.gguf": content}


@runs("packs", "A plain download as the base")
def test_share_a_fine_tune(section, hub_cache, monkeypatch):
    add_to_hub_cache(hub_cache, "base", model())
    (hub_cache / "models--org--base").rename(hub_cache / "models--HuggingFaceTB--SmolLM2-135M")
    save("my-tune/model.safetensors", tuned(model()))
    section.run_next()
    recipient = Path.home().rename(Path("recipient").absolute())
    assert "hf download HuggingFaceTB/SmolLM2-135M" in run("info", "my-tune.tmpack", status=3).stderr
    monkeypatch.setenv("HOME", str(recipient))
    section.run_next()
    assert files_of("received") == files_of("my-tune")


@runs("packs", "Before deleting the originals")
def test_compare_and_unpack(section, smol, smol_pack):
    section.run_next()
    assert files_of("restored") == files_of(smol)


@runs("packs", "Damage")
def test_parity(section, smol):
    assert "parity" in section.run_next()[0]
    zero("safe.tmpack", 300_000, 100)
    assert restored("safe.tmpack") == files_of(smol)


@pytest.fixture
def dcp_step():
    write_dcp("run/step-200", {"model.model.norm.weight": W, "optim.state.exp_avg": W + 1})
    Path("run/step-200/config.json").write_text("{}")


@runs("checkpoints", "Evaluate a step")
def test_evaluate_a_step(section, dcp_step):
    assert "optim.state" in section.run_next()[0]
    assert tensors_of("mnt/views/model") == served({"model.norm.weight": W})


@runs("checkpoints", "Keep only the weights")
def test_keep_only_the_weights(section, dcp_step):
    section.run_next()
    assert tensors_of("weights.safetensors") == {"model.norm.weight": ("BF16", [8, 6], W.view("u2")[:, 1::2].tobytes())}


@runs("checkpoints", "Orbax")
def test_an_orbax_run(section):
    for step in (100, 200):
        write_orbax(f"run/{step}/state", {"params/w": W + step, "step_sizes": W})
        write_orbax(f"run/{step}/opt_state", {"mu": W})
        mark_step(f"run/{step}", trees=["state", "opt_state"])
    latest, _, optimiser = section.run_next()
    assert "params/w" in latest and "mu" in optimiser and "params" not in optimiser
    assert tensors_of("weights.safetensors") == served({"params/w": W + 200})


def write_chat_gguf(matrix):
    header = gguf_header([(b"w", matrix.shape, 0, 0)], [(b"tokenizer.chat_template", 8, gguf_string(b"old"))])
    Path("m.gguf").write_bytes(header + matrix.tobytes())


@runs("computed", "Computed models")
def test_computed_models(section):
    quantised.write_quantised("model-fp8", *quantised.modelopt_mxfp8(32, 64)[:2])
    write_adapter("my-adapter", pair("m", np.ones((3, 64), "f4"), np.ones((32, 3), "f4")))
    write_chat_gguf(W)
    Path("new.jinja").write_text("new")
    write_safetensors("hub-model", {"w": W + 1})
    outputs = section.run_next({"--sort error": "--sort error; test $? = 1"})
    assert tensors_of("mnt/views/model") == tensors_of("model-fp8", "-o", "dequantize,lora=my-adapter")
    assert cat("edited/views/gguf/model.gguf", "metadata/tokenizer.chat_template") == b"new"
    assert tensors_of("model-bf16")["m.weight"][:2] == ("BF16", [32, 64])
    assert "w" in outputs[-1].split()


@runs("computed", "A whole PEFT model")
def test_a_whole_peft_model(section):
    saved = {"base_layer.weight": W, "lora_A.default.weight": A, "lora_B.default.weight": B}
    write_by_rank("step/actor", {f"base_model.model.m.{name}": array for name, array in saved.items()})
    Path("step/actor/huggingface").mkdir()
    Path("step/actor/huggingface/config.json").write_text('{"model_type": "llama"}')
    write_adapter("step/actor/lora_adapter", pair("m"))
    Path("step/actor/lora_train_meta.json").write_text(json.dumps({"r": 3, "lora_alpha": 6}))
    section.run_next({"merged -o lora=step/actor/": "first -o lora=step/actor/"})  # The two lines are alternatives.
    assert tensors_of("first") == tensors_of("merged") == served({"m.weight": MERGED})


@runs("computed", "Editing a tree")
def test_editing_a_tree(section):
    write_chat_gguf(W)
    section.run_next({"$EDITOR": "sed -i s/old/new/"})
    assert cat("new.gguf", "metadata/tokenizer.chat_template") == b"new"
    assert tensors_of("new.gguf") == served({"w": W})


@runs("store", "Shrunk folders")
def test_shrink_and_restore(section):
    write_run("runs", 2)
    files = files_of("runs")
    assert all("runs/step-1/model.safetensors" in output for output in section.run_next())
    assert files_of("runs") == files and not is_mounted(Path("runs").absolute())


@runs("cache", "The cache")
def test_cache_commands(section, smol_pack):
    _, warm, cleared = section.run_next({"model.tmpack": smol_pack})
    assert "1.0 MiB of 4.0 GiB" in warm and "0 B of 4.0 GiB" in cleared


@runs("remote", "URLs")
def test_a_url(section, gpt2, server):
    shutil.copytree("gpt2", server.root / "models")
    assert "wte.weight" in section.run_next({"https://example.com": server.url})[0]


@runs("remote", "Ollama")
def test_ollama(section, monkeypatch):
    content = q8_0_gguf(model()["layer.0.weight"])
    write_ollama("ollama", "registry.ollama.ai/library/llama3/8b", [("model", content)])
    monkeypatch.setenv("OLLAMA_MODELS", os.path.abspath("ollama"))
    assert "Q8_0" in section.run_next()[0]
    assert Path("mnt/llama3:8b/files/model.gguf").read_bytes() == content


@runs("remote", "Collections")
def test_a_collection(section, gpt2):
    add_to_hub_cache("models", "gpt2", gpt2)
    Path("models/models--org--gpt2").rename("models/models--openai-community--gpt2")
    save("models/loras/broken.safetensors", gpt2).write_bytes(bytes(100))
    _, tensors, error, _ = section.run_next()
    assert set(tensors.split()) == set(gpt2) and "broken.safetensors" in error


@runs("troubleshooting", "A damaged pack")
def test_a_damaged_pack(section, smol):
    run("pack", smol, "model.tmpack", "--parity", "5")
    zero("model.tmpack", 300_000, 100)
    (message,) = section.run_next(status=1)
    section.assert_quotes("is damaged", message)
    section.assert_quotes("can be repaired", message)
    section.run_next()
    assert restored("model.tmpack") == files_of(smol)

    zero("model.tmpack", 300_000, 200_000)
    section.assert_quotes("fails its SHA-256 check", run("repair", "model.tmpack", status=1).stderr)
    section.run_next(status=1)
    saved, original = files_of("saved"), files_of(smol)
    assert saved.keys() == {"config.json", "model.safetensors.damaged"}
    assert saved["model.safetensors.damaged"][:200_000] == original["model.safetensors"][:200_000]

    os.remove("model.tmpack")
    run("pack", smol, "model.tmpack")
    section.run_next()
    zero("model.tmpack", 300_000, 100)
    assert restored("model.tmpack") == original


@runs("troubleshooting", "Damage in a shrunk folder")
def test_damage_in_a_shrunk_folder(section, shrunk_run, store):
    first = "step-0/model.safetensors"
    pack = pack_of(store, f"runs/{first}")
    shutil.copytree(store / "packs", "backup/packs")
    zero(pack, 300_000, 100)
    section.run_next()
    run("verify", pack)

    zero(pack, 300_000, 200_000)
    message = run("store", "check", status=1).stderr
    assert pack.name in message and first in message
    assert_eio(Path("runs", first).read_bytes)
    section.run_next({"SHA256": pack.stem, "STORE": store})
    assert files_of("runs") == shrunk_run

    run("store", "unmount")
    zero(pack, 300_000, 200_000)
    run("store", "mount")
    assert_eio(Path("runs", first).read_bytes)
    Path("downloads").mkdir()
    Path("downloads/model.safetensors").write_bytes(shrunk_run[first])
    section.run_next()
    assert files_of("runs") == shrunk_run

    zero(pack, 300_000, 200_000)
    message = run("store", "check", status=1).stderr
    own_pack = Path(re.search(r"affected: runs/step-1/model.safetensors, whose pack is (.*)", message)[1])
    assert "recovered or deleted" in run("restore", "runs", status=1).stderr
    assert "store check" in run("verify", "runs", status=1).stderr
    section.run_next({"SHA256": own_pack.stem, "STORE": store}, status=1)
    saved, second = Path("saved-step-1/model.safetensors.damaged").read_bytes(), shrunk_run["step-1/model.safetensors"]
    assert saved != second and len(saved) == len(second) and saved[:200_000] == second[:200_000]
    for step in ("step-0", "step-1"):
        Path("runs", step, "model.safetensors").unlink()
    run("restore", "runs")


@runs("troubleshooting", "A damaged record in the store")
def test_a_damaged_record(section, shrunk_run, store):
    (folder,) = store.glob("folders/*")
    sha256 = pack_of(store, "runs/step-1/model.safetensors").stem
    run("store", "unmount")
    (folder / "folder.json").write_text("")
    assert "A damaged record in the store" in run("store", "mount", status=3).stderr
    section.run_next()
    assert files_of("runs") == shrunk_run

    run("store", "unmount")
    next(path for path in folder.glob("held/*.json") if sha256 in path.read_text()).write_text("")
    run("store", "mount")
    message = run("store", "check", status=1).stderr
    assert "runs/step-1/model.safetensors" in message and str(folder) in message
    listed = re.search(r"(\w+) .* runs/step-1/model.safetensors, deleted", run("store", "status", status=None).stdout)
    section.run_next({"STORE": store, "HASH": listed[1]})
    section.run_next({"STORE": store, "FOLDER": folder.name})
    run("store", "check")
    run("restore", "runs")
    assert files_of("runs") == shrunk_run


@runs("troubleshooting", "A lost base")
def test_a_lost_base(section, smol, smol_pack):
    save("tune/model.safetensors", tuned(model()))
    run("pack", "tune", "tune.tmpack", "--base", smol_pack)
    os.renames(smol_pack, "archive/smol.tmpack")
    os.renames(smol, "downloads/base-model")
    section.assert_quotes("is missing", run("info", "tune.tmpack", status=3).stderr)
    section.run_next()
    shutil.rmtree("archive")
    section.run_next()
    section.run_next()
    shutil.rmtree("downloads")
    assert restored("tune.tmpack") == files_of("tune")


@runs("troubleshooting", "A full disk")
def test_a_full_disk(section, small_disk, smol, tmp_path, monkeypatch):
    monkeypatch.chdir(small_disk("8m"))
    monkeypatch.setenv("TENSORMOUNT_STORE", os.path.abspath("store"))
    write_run("runs", 2)
    files = files_of("runs")
    run("shrink", "runs")
    Path("filler").write_bytes(bytes(shutil.disk_usage(".").free - 500_000))
    before = set(os.listdir())
    section.assert_quotes("No space left on device", run("pack", tmp_path / smol, "new.tmpack", status=3).stderr)
    run("restore", "runs", status=3)
    assert set(os.listdir()) == before and files_of("runs") == files
    section.run_next()
    os.truncate("filler", os.path.getsize("filler") - (1 << 20))  # Room for one file, but not for both.
    section.run_next({"/other-disk": tmp_path})
    assert shrunk_files() == {"runs/step-1/model.safetensors"}
    assert files_of("runs") == files_of(tmp_path / "runs") == files
    run("store", "unmount")


def kill(*processes):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, processes)))


@runs("troubleshooting", "A dead daemon")
def test_a_dead_daemon(section, smol, shrunk_run, store, mount):
    run("pack", smol, "model.tmpack")
    mounted = mount("model.tmpack", point=Path("mnt").absolute())
    kill(mounted.status()["pid"])
    assert not is_served(mounted.point)
    section.run_next()
    assert files_of("mnt/files") == files_of(smol)

    daemon = daemon_of(store)
    supervisor = int(Path(f"/proc/{daemon}/stat").read_text().rpartition(")")[2].split()[1])
    assert os.path.samefile(f"/proc/{supervisor}/exe", f"/proc/{daemon}/exe")
    kill(supervisor, daemon)
    assert report("store", "status")["folders"][0]["state"] in ("dead", "unmounted")
    section.run_next()
    assert files_of("runs") == shrunk_run


@runs("troubleshooting", "A shrunk folder looks empty")
def test_an_unmounted_folder(section, shrunk_run):
    run("store", "unmount")
    (note,) = os.listdir("runs")
    assert f"`{note}`" in section.text
    section.run_next()
    assert files_of("runs") == shrunk_run


@runs("troubleshooting", "Moving to another machine")
def test_moving_a_store(section, store, tmp_path, monkeypatch):
    write_run("old/runs", 2)
    files = files_of("old/runs")
    run("shrink", "old/runs")
    for folder in ["usb", "new"]:
        Path(folder).mkdir()
    paths = {"/data/": "new/", "/media/usb": "usb", "/home/you": tmp_path / "old", "STORE": store}
    section.run_next(paths)

    # The new machine has neither the store nor the folder's old place.
    store.rename("gone-store")
    Path("old").rename("gone")
    monkeypatch.delenv("TENSORMOUNT_STORE")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "new-data"))
    run("store", "mount", "--store", "usb/store", status=3)
    section.run_next(paths)
    assert files_of("new/runs") == files
