import os
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import tensormount
import tensormount.numpy
from support.models import served, weights
from support.pack_reader import Reader
from support.packs import tuned
from support.tool import flip_bit, run, tensors_of

pytestmark = pytest.mark.filterwarnings("error::tensormount.ModelWarning")

ARRAYS = weights(3, 300, 300)


def noise(mebibytes):
    return {"w": np.random.default_rng(0).normal(size=mebibytes << 18).astype("f4")}


@pytest.mark.parametrize("metadata", [None, {}, {"format": "np", "nul\0": 'é"'}], ids=str)
def test_the_safetensors_library_loads_it_from_a_mount(mount, metadata):
    arrays = {kind: np.arange(6).reshape(2, 3).astype(kind) for kind in ["?", "i1", "u2", "i8", "f2", "f4", "c8"]}
    arrays |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "f4"), "naïve/..": np.ones(1)}
    packed = tensormount.numpy.save_file(arrays, "m.tmpack", metadata)
    assert packed.stored_bytes == os.path.getsize("m.tmpack") and os.listdir() == ["m.tmpack"]
    file = mount("m.tmpack") / "files/model.safetensors"
    assert file.read_bytes() == Reader("m.tmpack").contents()["model.safetensors"]
    assert served(safetensors.numpy.load_file(file)) == served(arrays)
    with safetensors.safe_open(file, "np") as theirs:
        assert theirs.metadata() == metadata == tensormount.safe_open("m.tmpack", "np").metadata()
    run("verify", "m.tmpack", "-o", f"pin={packed.pin}")


def test_any_layout_in_memory_is_saved_by_its_values():
    matrix = np.arange(12, dtype="f4").reshape(3, 4)
    arrays = {"transposed": matrix.T, "reversed": matrix[::-1, ::2], "big-endian": matrix.astype(">f4"), "same": matrix}
    arrays |= {"repeated": np.broadcast_to(matrix[0], (5, 4)), "bf16": matrix.astype(ml_dtypes.bfloat16)}
    tensormount.save_file(arrays, "m.tmpack")
    loaded = tensormount.numpy.load_file("m.tmpack")
    assert {name: array.tolist() for name, array in loaded.items()} == {n: a.tolist() for n, a in arrays.items()}


def test_a_step_is_stored_as_its_difference_and_parity_heals_it():
    first = tensormount.save_file(ARRAYS, "1.tmpack")
    second = tensormount.save_file(later := tuned(ARRAYS), "2.tmpack", base="1.tmpack", parity=20)
    assert second.bases == [os.path.abspath("1.tmpack")]
    assert second.stored_bytes - second.parity_bytes < first.stored_bytes / 2
    flip_bit("2.tmpack", second.stored_bytes // 4)
    assert tensors_of("2.tmpack") == served(later)


def test_a_base_is_never_saved_over():
    tensormount.save_file(ARRAYS, "1.tmpack")
    tensormount.save_file(tuned(ARRAYS), "2.tmpack", base="1.tmpack")
    for base in ("1.tmpack", "2.tmpack", None):
        with pytest.raises(tensormount.Error, match="1.tmpack"):
            tensormount.save_file(tuned(ARRAYS, seed=2), "1.tmpack", base=base)
    assert tensors_of("1.tmpack") == served(ARRAYS) and tensors_of("2.tmpack") == served(tuned(ARRAYS))


def test_it_replaces_a_pack_that_it_was_loaded_from():
    tensormount.save_file(ARRAYS | noise(4), "m.tmpack", shard_size=1_100_000)
    assert len(os.listdir()) > 2
    tensormount.save_file({"w": tensormount.numpy.load_file("m.tmpack")["layer.1.weight"]}, "m.tmpack")
    assert os.listdir() == ["m.tmpack"] and tensors_of("m.tmpack") == served({"w": ARRAYS["layer.1.weight"]})


@pytest.mark.parametrize(
    ("tensors", "keywords", "words"),
    [
        ({"w": [1, 2]}, {}, "it is a list"),
        ({"w": np.array(["text"])}, {}, "no type"),
        ({"w": np.ones(2, "c16")}, {}, "no type"),
        ({"w": np.ma.masked_equal([1, 2], 1)}, {}, "mask"),
        ({7: np.ones(1)}, {}, "must be text"),
        ({"__metadata__": np.ones(1)}, {}, "reserves"),
        ({"\udc80": np.ones(1)}, {}, "UTF-8"),
        ({}, {"metadata": {"step": 7}}, "must be text"),
        ({}, {"parity": -1}, "percentage"),
        ({}, {"only": "w"}, "cannot be chosen"),
    ],
)
def test_what_it_cannot_save_leaves_the_old_pack(tensors, keywords, words):
    tensormount.save_file(ARRAYS, "m.tmpack")
    with pytest.raises(tensormount.UsageError, match=words):
        tensormount.save_file(tensors, "m.tmpack", **keywords)
    assert os.listdir() == ["m.tmpack"] and tensors_of("m.tmpack") == served(ARRAYS)


def test_a_pack_is_not_named_as_a_safetensors_file():
    with pytest.raises(tensormount.UsageError, match="end the name in .tmpack"):
        tensormount.save_file(ARRAYS, "model.safetensors")


def test_a_full_disk_leaves_the_old_pack(small_disk):
    path = small_disk("2M") / "m.tmpack"
    tensormount.save_file(ARRAYS, path)
    with pytest.raises(tensormount.Error, match="space"):
        tensormount.save_file(noise(4), path)
    assert os.listdir(path.parent) == ["m.tmpack"] and tensors_of(path) == served(ARRAYS)


def test_an_interrupt_leaves_the_old_pack_and_nothing_else():
    tensormount.save_file(ARRAYS, "m.tmpack")
    # One array under many names, so that the work far outlasts the first report of progress.
    array = noise(64)["w"]

    def interrupt(step, done, total):
        assert done < total or total == 0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tensormount.save_file({str(number): array for number in range(500)}, "m.tmpack", progress=interrupt)
    assert os.listdir() == ["m.tmpack"] and tensors_of("m.tmpack") == served(ARRAYS)


def test_a_tensor_that_changes_meanwhile_still_gives_a_sound_pack():
    arrays, is_saved = noise(16), threading.Event()

    def train():
        while not is_saved.is_set():
            arrays["w"] += 1

    trainer = threading.Thread(target=train)
    trainer.start()
    try:
        tensormount.save_file(arrays, "m.tmpack")
    finally:
        is_saved.set()
        trainer.join()
    run("verify", "m.tmpack")


def test_progress_ends_at_its_total():
    reports = []
    tensormount.save_file(ARRAYS, Path("m.tmpack"), progress=lambda *report: reports.append(report))
    assert reports[-1][0] == "saving" and reports[-1][1] == reports[-1][2] > 0


def test_each_step_may_have_a_folder_of_its_own():
    steps = [ARRAYS]
    for number in range(8, 14):
        os.makedirs(f"run/checkpoint-{number}")
        base = f"run/checkpoint-{number - 1}/m.tmpack" if number > 8 else None
        packed = tensormount.save_file(steps[-1], f"run/checkpoint-{number}/m.tmpack", base=base)
        assert bool(packed.bases) == bool(base)
        steps.append(tuned(steps[-1], seed=number))
    assert tensors_of("run/checkpoint-13/m.tmpack") == served(steps[-2])
    os.rename("run/checkpoint-8", "run/first")
    with pytest.raises(tensormount.AbsentError, match="a pack of the same name from another folder"):
        tensormount.open("run/checkpoint-9/m.tmpack")
