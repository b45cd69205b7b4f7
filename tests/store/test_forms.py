"""Several forms of one model in a shrunk folder cost about as much as the finest."""

import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import forms
from support.stores import du, hashes_of, kept, pack_of, sha256_of
from support.tool import run, wait_until

WEIGHTS = {name: forms.rounded(array, "BF16") for name, array in forms.model(4, 512, 1024).items()}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Their names are in the reverse order of their precision."""
    folder = tmp_path_factory.mktemp("forms")
    files = {kind: forms.write_form(folder / name, WEIGHTS, kind) for kind, name in [("Q8_0", "b"), ("BF16", "c")]}
    # As in llama.cpp's mixes, one tensor is the very same as in the Q8_0.
    mixed = forms.forms(WEIGHTS, "Q4_K") | {"layer.0.weight": forms.form(WEIGHTS["layer.0.weight"], "Q8_0")}
    return files | {"Q4_K": forms.write_gguf(folder / "a.gguf", mixed)}


def add(originals, *kinds):
    os.makedirs("models", exist_ok=True)
    for kind in kinds:
        shutil.copy(originals[kind], "models")


def share(store, originals, kind):
    return pack_of(store, f"models/{originals[kind].name}").stat().st_size / originals[kind].stat().st_size


def assert_whole(originals, *kinds):
    assert hashes_of("models") == {f"models/{originals[kind].name}": sha256_of(originals[kind]) for kind in kinds}
    run("store", "check")


def test_the_finest_form_is_the_base_whatever_its_name(store, originals):
    add(originals, *originals)
    estimate = run("shrink", "models", "--dry-run").stdout
    run("shrink", "models", "--once")
    assert share(store, originals, "Q8_0") < 0.08 and share(store, originals, "Q4_K") < 0.11
    assert du(store / "packs") < 0.75 * originals["BF16"].stat().st_size
    assert "left alone" not in estimate
    assert_whole(originals, *originals)


@pytest.mark.parametrize("order", itertools.permutations(["BF16", "Q8_0", "Q4_K"]), ids="-".join)
def test_they_may_arrive_in_any_order(store, originals, order):
    for kind in order:
        add(originals, kind)
        run("shrink", "models", "--once")
    assert share(store, originals, "Q8_0") < 0.08 and share(store, originals, "Q4_K") < 0.11
    assert_whole(originals, *originals)


def test_a_quantisation_that_gains_nothing_is_kept_for_the_sake_of_a_coarser_one(store, originals):
    add(originals, "Q8_0", "Q4_K")
    run("shrink", "models", "--once")
    assert share(store, originals, "Q4_K") < 0.13
    assert_whole(originals, "Q8_0", "Q4_K")


def test_deleting_the_base_loses_nothing_and_the_next_finest_takes_its_place(store, originals):
    add(originals, *originals)
    run("shrink", "models", "--once")
    os.unlink("models/c.safetensors")
    assert_whole(originals, "Q8_0", "Q4_K")
    run("store", "prune", "--yes")
    assert len(kept()) == 2 and share(store, originals, "Q4_K") < 0.13
    assert_whole(originals, "Q8_0", "Q4_K")
    os.unlink("models/b.gguf")
    run("store", "prune", "--yes")
    assert_whole(originals, "Q4_K")


def test_a_file_that_is_open_reads_on_while_it_is_recoded(store, originals):
    add(originals, "Q8_0", "Q4_K")
    run("shrink", "models", "--once")
    with open("models/a.gguf", "rb", buffering=0) as file:
        start = file.read(4096)
        add(originals, "BF16")
        assert "recoded 2 files" in run("shrink", "models", "--once").stderr
        assert start + file.readall() == originals["Q4_K"].read_bytes()


def test_nothing_is_recoded_while_a_pack_is_lost(store, originals):
    """It may rest on the file, and count on what that costs."""
    add(originals, "Q8_0", "Q4_K")
    run("shrink", "models", "--once")
    lost = pack_of(store, "models/a.gguf")
    shutil.move(lost, "backup")
    add(originals, "BF16")
    run("shrink", "models", "--once", status=None)
    shutil.move("backup", lost)
    assert_whole(originals, *originals)


def test_the_background_looks_again_at_what_it_left_when_another_form_arrives(store, originals):
    add(originals, "Q8_0")
    Path("models/first").mkdir()
    forms.write_form("models/first/other", forms.model(4, 256, 512, seed=5), "BF16")
    run("shrink", "models", "--after", "1s")
    add(originals, "Q4_K")
    wait_until(lambda: sum(bool(file["links"]) for file in kept().values()) == 3)
    assert share(store, originals, "Q4_K") < 0.13


def test_shards_and_flat_buffers_are_found_among_other_models(store):
    masters = forms.model(6, 512, 256, seed=1)
    flat = np.concatenate([array.ravel() for array in masters.values()])
    os.mkdir("models")
    for rank, part in enumerate(np.split(flat, [300_001])):
        forms.write_form(f"models/rank{rank}", {"flat": part}, "F32")
    for seed in range(2, 5):
        forms.write_form(f"models/other{seed}", forms.model(6, 512, 256, seed), "F32")
    weights = forms.write_form("models/a", masters, "BF16")
    before = hashes_of("models")
    run("shrink", "models", "--once")
    assert pack_of(store, weights).stat().st_size < 0.03 * weights.stat().st_size
    assert hashes_of("models") == before
