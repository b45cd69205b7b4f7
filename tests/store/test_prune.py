import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest
from support.interference import run_pausing
from support.packs import tuned
from support.stores import add_to_hub_cache, du, hashes_of, kept, model, pack_of, save, sha256_of, write_run
from support.tool import TOOL, flip_bit, refusal, report, run

pytestmark = pytest.mark.usefixtures("store")


def offered():
    return [file["sha256"] for file in report("store", "prune")["unlinked"]]


def test_nothing_is_removed_until_it_is_named_or_confirmed():
    paths = [save(f"m/{seed}/a", model(seed)) for seed in range(5)]
    hashes = [sha256_of(path) for path in paths]
    run("shrink", "m")
    for path in paths[:4]:
        path.unlink()
    assert offered() == hashes[:4] and "Nothing was removed" in run("store", "prune").stdout and len(kept()) == 5
    assert report("store", "prune", hashes[0][:12], paths[1], "m/2", "--yes")["removed"] == hashes[2::-1]
    assert "still leads" in refusal("store", "prune", hashes[3], hashes[4])
    assert "no such file" in run("store", "prune", hashes[0]).stderr and len(kept()) == 2
    run("store", "prune", "--yes")
    assert list(kept()) == hashes[4:]


@pytest.mark.parametrize(("answer", "left"), [(b"y\n", 0), (b"\n", 1), (b"\x04", 1)])
def test_on_a_terminal_it_asks(answer, left):
    run("shrink", path := save("a", model()))
    path.unlink()
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    subprocess.run([TOOL, "store", "prune"], stdin=theirs, stdout=theirs, check=True)
    assert b"[y/N]" in os.read(ours, 4096) and len(kept()) == left


def test_shrink_makes_a_moved_link_known():
    run("shrink", save("m/a", model()))
    Path("m").rename("moved")
    assert len(offered()) == 1
    run("shrink", "moved")
    assert offered() == []


def test_one_of_two_equal_files_keeps_the_pack():
    shutil.copy(save("m/a", model()), "m/b")
    run("shrink", "m")
    run("restore", "m/a")
    assert offered() == []


@pytest.mark.parametrize("doomed", [[0], [0, 1], [1, 3, 5, 7], list(range(11))])
def test_what_rests_on_a_file_is_recoded_first(store, doomed):
    paths = write_run("run", 12)
    run("shrink", "run")
    assert any(len(file["dependents"]) > 0 and len(file["bases"]) > 0 for file in kept().values())
    for step in doomed:
        shutil.rmtree(paths[step].parent)
    before, size = hashes_of("run"), du(store)
    result = report("store", "prune", "--yes")
    assert hashes_of("run") == before and kept().keys() == set(before.values())
    assert len(result["removed"]) == len(doomed) and result["freed_bytes"] == size - du(store) > 0
    assert sum(not file["bases"] for file in kept().values()) == 1, "the rest are still relatives"
    run("store", "check")


def test_a_reader_goes_on_through_a_recoding():
    first, second = write_run("run", 2)
    content = second.read_bytes()
    run("shrink", "run")
    with open(os.open(second, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        start = file.read(4096)
        first.unlink()
        run("store", "prune", "--yes")
        assert start + file.readall() == content


@pytest.mark.parametrize("harm", [lambda pack: flip_bit(pack, 100_000), lambda pack: pack.write_bytes(b"gone")])
def test_a_base_stays_if_what_may_rest_on_it_cannot_be_read(store, harm):
    first, second = write_run("run", 2)
    run("shrink", "run")
    harm(pack_of(store, second))
    base = pack_of(store, first)
    first.unlink()
    assert run("store", "prune", "--yes", status=None).returncode in (1, 3) and base.exists()
    second.unlink()
    run("store", "prune", "--yes")
    assert kept() == {}


def test_a_link_that_cannot_be_examined_counts_as_there():
    run("shrink", save("m/a", model()))
    shutil.rmtree("m")
    Path("m").symlink_to("m")
    assert offered() == []


def test_a_hub_blob_that_no_snapshot_leads_to_is_offered():
    gone = add_to_hub_cache("hub", "a", model(), is_shared=True)
    stays = add_to_hub_cache("hub", "b", tuned(model()), is_shared=True)
    blob, hashes = gone.resolve(), [sha256_of(gone), sha256_of(stays)]
    run("shrink", "hub")
    assert offered() == []
    shutil.rmtree("hub/models--org--a")
    assert offered() == hashes[:1]
    run("store", "prune", "--yes")
    assert not blob.is_symlink() and sha256_of(stays) == hashes[1]


def test_a_folder_is_searched_for_moved_links_and_then_only_offered():
    deleted, moved = (sha256_of(save(f"runs/{seed}/a", model(seed))) for seed in range(2))
    run("shrink", "runs", save("other", model(2)))
    shutil.rmtree("runs/0")
    os.rename("runs/1", "runs/best")
    os.unlink("other")
    assert "Nothing was removed" in run("store", "prune", "runs/").stdout
    assert report("store", "prune", "runs", "--yes")["removed"] == [deleted] and sha256_of("runs/best/a") == moved


def test_a_deleted_model_goes_by_its_snapshots_name():
    sha256 = sha256_of(add_to_hub_cache("hub", "a", model(), is_shared=True))
    run("shrink", "hub")
    shutil.rmtree("hub/models--org--a")
    assert "model.safetensors, in no snapshot" in run("store", "prune").stdout
    assert report("store", "prune", "hub/models--org--a", "--yes")["removed"] == [sha256]


@pytest.mark.parametrize("folder", ["ollama-models--2025", "models--2025"])
def test_other_blobs_need_no_snapshot(folder):
    run("shrink", save(f"{folder}/blobs/a", model()))
    assert offered() == []


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_blob_that_is_wanted_again_during_the_recoding_stays(is_restored):
    link = add_to_hub_cache("hub", "a", model())
    add_to_hub_cache("hub", "b", tuned(model()))
    target, sha256 = link.readlink(), sha256_of(link)
    run("shrink", "hub")
    link.unlink()

    def download_again():
        link.symlink_to(target)
        if is_restored:
            run("restore", link)

    assert run_pausing("rename", 1, download_again, "store", "prune", "--yes").returncode == (0 if is_restored else 3)
    assert sha256_of(link) == sha256


def test_a_disk_that_is_away_is_no_deletion(root):
    sha256 = sha256_of(save("disk/m/a", model()))
    os.mkdir("usb")
    subprocess.run(["mount", "--bind", "disk", "usb"], check=True)
    try:
        run("shrink", "usb")
    finally:
        subprocess.run(["umount", "usb"], check=True)
    assert offered() == [] and report("store", "prune", "usb", "--yes")["removed"] == []
    assert "out of reach" in run("store", "status").stdout
    assert report("store", "prune", sha256)["removed"] == [sha256]
