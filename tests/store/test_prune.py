import os
import re
import shutil
from pathlib import Path

import pytest
from support.interference import LOG, finish, start_traced
from support.packs import tuned
from support.stores import (
    du,
    hashes_of,
    kept,
    model,
    pack_of,
    packs_in,
    save,
    save_noise,
    sha256_of,
    shrunk_files,
    tree_of,
    write_run,
)
from support.tool import flip_bit, report, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


def test_a_reader_goes_on_through_a_recoding():
    first, second = write_run("run", 2)
    content = second.read_bytes()
    run("shrink", "run")
    with open(os.open(second, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        start = file.read(4096)
        first.unlink()
        run("store", "prune", "--yes")
        assert start + file.readall() == content


@pytest.mark.parametrize("doomed", [[0], [0, 1], [1, 3, 5, 7], list(range(11))])
def test_what_rests_on_a_file_is_recoded_first(store, doomed):
    paths = write_run("run", 12)
    run("shrink", "run")
    assert any(len(file["dependents"]) > 0 and len(file["bases"]) > 0 for file in kept().values())
    size = du(store)
    for step in doomed:
        shutil.rmtree(paths[step].parent)
    before = hashes_of("run")
    run("store", "prune", "--yes")
    assert hashes_of("run") == before and kept().keys() == set(before.values()) and du(store) < size
    assert sum(not file["bases"] for file in kept().values()) == 1, "the rest are still relatives"
    run("store", "check")


def test_a_base_stays_while_recoding_would_cost_more_than_it_frees(store):
    base = model()
    paths = [save(f"run/{step}", tuned(base, step, 1e-7) if step else base) for step in range(12)]
    run("shrink", "run")
    packs = {path: path.stat().st_ino for path in store.glob("packs/*")}
    paths[0].unlink()
    assert "other packs depend on" in run("store", "prune").stdout
    assert {path: path.stat().st_ino for path in store.glob("packs/*")} == packs
    sha256 = sha256_of(paths[-1])
    for path in paths[1:-1]:
        path.unlink()
    wait_until(lambda: packs_in(store) == {sha256})
    assert sha256_of(paths[-1]) == sha256


def test_one_of_two_equal_files_keeps_the_pack(store):
    os.mkdir("n")
    shutil.copy(save("m/a", model()), "n/b")
    sha256 = sha256_of("m/a")
    run("shrink", "m", "n")
    run("unmount", "n")
    run("restore", "m")
    run("store", "prune", "--yes")
    run("store", "mount")
    assert sha256_of("n/b") == sha256
    os.unlink("n/b")
    wait_until(lambda: not packs_in(store))


def test_a_file_that_is_deleted_or_moved_out_beneath_the_mount(store):
    save("m/a", model()), save("m/b", model(1))
    sha256 = sha256_of("m/b")
    beneath = os.open("m", os.O_RDONLY)
    run("shrink", "m")
    os.unlink("a", dir_fd=beneath)
    os.rename("b", "outside", src_dir_fd=beneath)
    os.close(beneath)
    run("store", "prune")
    assert packs_in(store) == {sha256}
    run("restore", "m")
    assert list(hashes_of("m").values()) == [sha256]


@pytest.mark.parametrize("harm", [lambda pack: flip_bit(pack, 100_000), lambda pack: pack.write_bytes(b"gone")])
def test_a_base_stays_if_what_may_rest_on_it_cannot_be_read(store, harm):
    first, second = write_run("run", 2)
    run("shrink", "run", "--parity", "0")
    base = pack_of(store, first)
    harm(pack_of(store, second))
    first.unlink()
    assert run("store", "prune", "--yes", status=None).returncode in (1, 3) and base.exists()
    second.unlink()
    run("store", "prune", "--yes")
    assert kept() == {}


def test_check_mends_a_pack_from_its_parity(store):
    first, _ = write_run("run", 2)
    run("shrink", "run")
    pack = pack_of(store, first)
    sound = pack.read_bytes()
    flip_bit(pack, 500_000)
    result = report("store", "check")
    assert result["ok"] and len(result["mended"]) == 1 and pack.read_bytes() == sound
    flip_bit(pack, 500_000)
    message = run("store", "check").stderr
    assert "tensormount repair" not in message and "has been repaired" in message


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_file_that_was_shrunk_for_its_copys_sake_becomes_plain_when_that_goes(store, is_exact):
    path = save_noise("m/a")
    Path("m/b").write_bytes(path.read_bytes()[:-1] + (path.read_bytes()[-1:] if is_exact else b"?"))
    sha256, before = sha256_of(path), path.stat()
    run("shrink", "m")
    assert shrunk_files() == {"m/a", "m/b"}
    os.unlink("m/b")
    wait_until(lambda: not packs_in(store))
    assert sha256_of(path) == sha256
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def packs_and_records_opened_by_shrink(folder):
    assert finish(start_traced(["-e", "trace=openat"], ["shrink", folder])).returncode == 0
    return set(re.findall(r"/packs/\w+\.tmpack|/held/\w+\.json", LOG.read_text()))


def test_one_more_file_opens_only_its_relatives(store):
    for seed in range(20):
        save(f"m/{seed}", model(seed))
    run("shrink", "m")
    save("m/new", tuned(model(7), 1, 1e-6))
    opened = packs_and_records_opened_by_shrink("m")
    assert opened == {f"/packs/{sha256_of(path)}.tmpack" for path in ["m/7", "m/new"]}
    assert kept()[sha256_of("m/new")]["bases"] == [sha256_of("m/7")]


@pytest.mark.parametrize("harm", [Path.unlink, lambda index: flip_bit(index, 70), lambda index: os.truncate(index, 99)])
def test_the_index_is_made_again_from_the_packs(store, harm):
    for seed in range(4):
        save(f"m/{seed}", model(seed))
    run("shrink", "m")
    harm(store / "index")
    save("m/new", tuned(model(0), 1, 1e-6))
    run("shrink", "m")
    assert kept()[sha256_of("m/new")]["bases"] == [sha256_of("m/0")]
    save("m/other", model(9))
    assert len(packs_and_records_opened_by_shrink("m")) == 1
    run("restore", "m")
    assert not (store / "index").exists()


@pytest.mark.parametrize("is_base_deleted_too", [False, True])
def test_nothing_is_deleted_while_a_needed_pack_is_missing(store, is_base_deleted_too):
    write_run("run", 12)
    run("shrink", "run")
    files = kept()
    middle = next(sha256 for sha256, file in files.items() if file["bases"] and file["dependents"])
    tree, pack, before = tree_of(store), store / f"packs/{middle}.tmpack", hashes_of("run")
    run("store", "unmount")
    for sha256 in files[middle]["bases"] + [middle] * is_base_deleted_too:
        name = os.path.relpath(files[sha256]["links"][0])
        (tree / Path(name).relative_to("run")).unlink()
        del before[name]
    pack.rename("aside")
    packs = packs_in(store)
    run("store", "mount")
    assert "is missing" in run("store", "prune", "--yes", status=3).stderr and packs_in(store) == packs
    os.rename("aside", pack)
    assert hashes_of("run") == before
    shutil.rmtree("run", ignore_errors=True)
    run("store", "prune", "--yes")
    assert not packs_in(store)


def test_a_file_becomes_plain_though_its_copy_went_while_it_was_unmounted(store):
    os.mkdir("n")
    shutil.copy(save_noise("m/a"), "n/b")
    run("shrink", "m", "n")
    run("unmount", "m")
    os.unlink("n/b")
    run("store", "prune")
    run("shrink", "m")
    wait_until(lambda: not packs_in(store))  # The background may be the one that is at it.


def test_a_tree_that_is_deeper_than_a_path_can_be_long(store):
    sha256 = sha256_of(save("m/a", model()))
    run("shrink", save("m/b", model(1)).parent)
    folder = os.open("m", os.O_RDONLY)
    for _ in range(25):
        os.mkdir("x" * 200, dir_fd=folder)
        above, folder = folder, os.open("x" * 200, os.O_RDONLY, dir_fd=folder)
        os.close(above)
    os.close(folder)
    run("shrink", "m")
    os.unlink("m/b")
    wait_until(lambda: packs_in(store) == {sha256})
    run("restore", "m")
    assert sha256_of("m/a") == sha256


def test_status_does_not_count_a_missing_pack_as_space_saved(store):
    (only,) = write_run("run", 1)
    run("shrink", "run")
    assert report("store", "status")["saved_bytes"] > 0
    pack_of(store, only).unlink()
    assert report("store", "status")["saved_bytes"] <= 0


def test_status_does_not_count_a_pack_whose_base_is_missing_as_space_saved(store):
    first, _, _ = write_run("run", 3)
    run("shrink", "run")
    pack_of(store, first).unlink()
    assert report("store", "status")["saved_bytes"] <= 0
    assert run("store", "status").stdout.count("A PACK THAT IT NEEDS IS MISSING") == 2
