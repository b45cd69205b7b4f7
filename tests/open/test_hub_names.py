"""ORG/NAME, for a model in the local Hugging Face cache."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.models import served, weights, write_safetensors
from support.packs import tuned
from support.stores import COMMIT, add_to_hub_cache, model, save
from support.tool import refusal, report, run, tensors_of

ARRAYS = model()


@pytest.fixture(autouse=True)
def cache(monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", os.path.abspath("hub"))
    return add_to_hub_cache("hub", "name", ARRAYS).parents[2]


def test_every_command_takes_a_name(mount):
    assert mount("org/name").tensors() == served(ARRAYS)
    run("verify", "org/name")
    run("pack", "org/name", "m.tmpack")
    run("verify", "m.tmpack", "--against", "org/name")
    run("pack", save("tuned", tuned(ARRAYS)), "tuned.tmpack", "--base", "org/name")
    assert report("info", "tuned.tmpack")["base_files"][0]["repository"] == "org/name"


def test_a_revision_is_a_reference_or_a_commit(cache):
    save(cache / "snapshots" / ("d" * 40) / "model.safetensors", weights(1))
    (cache / "refs/refs/pr").mkdir(parents=True)
    (cache / "refs/refs/pr/1").write_text("d" * 40)
    assert tensors_of("org/name@main") == tensors_of(f"org/name@{COMMIT}") == served(ARRAYS)
    assert tensors_of("org/name@refs/pr/1") == served(weights(1))
    assert "hf://org/name@v2" in refusal("ls", "org/name@v2")


def test_a_path_wins_and_a_missing_one_stays_a_path():
    assert "read it from the Hub as hf://org/other" in refusal("ls", "org/other")
    Path("org").mkdir()
    assert tensors_of("org/name") == served(ARRAYS) and "hf://" not in refusal("ls", "org/other")
    assert tensors_of(write_safetensors("org/name", weights(1))) == served(weights(1))


def test_the_cache_may_be_shrunk_and_not_mounted(store):
    run("shrink", "hub")
    run("store", "unmount")
    assert tensors_of("org/name") == tensors_of("org/name@main") == served(ARRAYS)
    assert "hf://org/other" in refusal("ls", "org/other")


def test_a_mount_and_a_command_agree_on_a_name_in_an_unmounted_cache(store, mount):
    run("shrink", "hub")
    run("store", "unmount")
    Path("org").mkdir()
    assert tensors_of("org/name") == mount("org/name").tensors() == served(ARRAYS)
    write_safetensors("other", {key: np.zeros_like(array) for key, array in ARRAYS.items()})
    name = next(iter(ARRAYS))
    assert tensors_of("other", "-o", f"replace={name}:org/name")[name] == served(ARRAYS)[name]


def test_a_broken_symlink_is_a_path_and_does_not_open_the_cached_model():
    Path("org").mkdir()
    os.symlink("gone", "org/name")
    assert "org/name: " in (message := refusal("ls", "org/name")) and "No such file" in message
