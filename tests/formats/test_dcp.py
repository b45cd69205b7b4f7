import os
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import write_dcp, write_dcp_safetensors
from support.models import served
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

W = np.arange(35, dtype="f4").reshape(5, 7)
ARRAYS = {
    "w": W,
    "transposed": W.T,
    "deep": np.arange(24).reshape(2, 3, 4),
    "one row": W[:1].astype("f2"),
    "scalar": np.array(3, "f4"),
    "empty": W[:0],
}


def skipped_in(source, *arguments):
    return {one["name"]: one["reason"] for one in report("ls", source, *arguments)["skipped"]}


@pytest.mark.parametrize("counts", [(1,), (2,), (4,), (1, 3), (2, 2), (2, 2, 3)])
@pytest.mark.parametrize("variant", [{}, {"zstd": True}, {"by_rank": True}])
def test_boxes_of_any_cut_are_joined(counts, variant):
    write_dcp("c", ARRAYS | {"step": 7, "optim.betas": (0.9, 0.99)}, counts, **variant)
    assert tensors_of("c") == served(ARRAYS)
    assert (cat("c", "metadata/step"), cat("c", "metadata/optim.betas")) == (b"7", b"[0.9,0.99]")
    assert "passed every check" in run("verify", "c").stdout


@pytest.mark.parametrize("name", [".metadata", "__1_0.distcp"])
def test_any_of_its_files_opens_it(name):
    assert tensors_of(write_dcp("c", {"w": W}) / name) == served({"w": W})


@pytest.mark.parametrize("counts", [(2,), (4,), (2, 2)])
def test_the_safetensors_variant_opens_once_its_ranks_are_known(counts):
    folder = write_dcp_safetensors("c/sharded", ARRAYS, counts)
    for source in ["c", folder, min(folder.iterdir())]:
        assert tensors_of(source, "-o", "assume=all_ranks") == served(ARRAYS)
    # Of two ranks the second has a shorter piece, which shows that it is the last.
    run("verify", folder, status=0 if counts == (2,) else 3)
    min(folder.iterdir()).unlink()
    assert "shard-00001-model-00001-of-00001.safetensors: this part" in refusal("ls", folder)


@pytest.mark.parametrize(
    ("gone", "by_rank", "words"),
    [
        ("__1_0.distcp", False, "__1_0.distcp: this part of the checkpoint is missing"),
        (".metadata", False, "the save did not finish"),
        ("__1.metadata", True, "__1.metadata: this is missing"),
        ("__2.metadata", True, "__2.metadata: this is missing"),
    ],
)
def test_a_missing_file_is_refused_by_name(gone, by_rank, words):
    (write_dcp("c", {"w": W}, (3,), by_rank=by_rank) / gone).unlink()
    assert words in refusal("ls", "c") and words in run("verify", "c", status=3).stderr


def test_a_save_that_stopped_while_overwriting_another_is_refused():
    (write_dcp("c", {"w": W}) / ".metadata.tmp").touch()
    assert "did not finish" in refusal("ls", "c")


def test_a_last_rank_that_is_wholly_gone_leaves_gaps():
    folder = write_dcp("c", {"w": W}, by_rank=True)
    for name in ["__1.metadata", "__1_0.distcp"]:
        (folder / name).unlink()
    assert "leave gaps" in skipped_in("c")["w"] and tensors_of("c") == {}
    run("verify", "c", status=1)


def moved(records, start, sizes=None):
    records[1][1] = start
    records[1][2] = sizes or records[1][2]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda records: records.pop(1), "leave gaps"),
        (lambda records: moved(records, (2, 0)), "overlap"),
        (lambda records: moved(records, (2, 0), (3, 7)), "overlap"),
        (lambda records: moved(records, (4, 0)), "reach outside"),
        (lambda records: records[1][3].update(offset=1 << 40), "__1_0.distcp ends before it"),
    ],
)
def test_a_tensor_whose_boxes_do_not_fill_it_is_skipped(edit, words):
    write_dcp("c", {"w": W, "sound": W}, edit=edit)
    assert words in skipped_in("c")["w"] and tensors_of("c") == served({"sound": W})
    run("convert", "c", "out", "--to", "safetensors", status=1)
    run("convert", "c", "out", "--to", "safetensors", "-o", "drop=w")


def test_megatrons_folder_opens_from_its_note_and_its_gaps_are_no_damage():
    def unstack(records):
        del records[-1]
        for record in records[:2]:
            record[1:3] = (0, *record[1]), (1, *record[2])

    folder = write_dcp("run/iter_0001000", {"layers": W, "buffer": W}, edit=unstack)
    metadata = folder / ".metadata"
    metadata.write_bytes(metadata.read_bytes().replace(b"((K\x05K\x07t", b"((K\x01K\x05K\x07t", 1))
    (folder / "metadata.json").write_text("{}")
    Path("run/latest_checkpointed_iteration.txt").write_text("1000\n")
    assert tensors_of("run") == served({"layers": W[None]}) and "gaps" in skipped_in("run")["buffer"]
    run("verify", "run")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"relative_path": "../outside"}, "outside"),
        ({"relative_path": os.devnull}, "outside"),
        ({"transform_descriptors": ["stream.rot13/1"]}, "stream.rot13/1"),
        ({"length": -1}, "makes no sense"),
    ],
)
def test_what_cannot_be_followed_is_refused(change, words):
    Path("outside").write_bytes(bytes(2000))
    write_dcp("c", {"w": W}, edit=lambda records: records[1][3].update(change))
    assert words in refusal("ls", "c")


def test_a_record_of_another_shape_or_type_is_not_served():
    def swap(records):
        records[0][3], records[2][3] = records[2][3], records[0][3]

    for other in [W.T, W.astype("f2")]:
        write_dcp("c", {"w": W, "other": other}, edit=swap)
        assert "is not the 3x7 of" in refusal("cat", "c", "tensors/w", status=1)


@pytest.mark.parametrize("counts", [(2,), (1, 2)])
@pytest.mark.parametrize("place", ["data", "directory"])
def test_damage_costs_only_its_own_box(counts, place):
    file = write_dcp("c", {"w": W + 1}, counts) / "__1_0.distcp"
    flip_bit(file, file.read_bytes().index(np.float32(35).tobytes()) if place == "data" else -22)
    assert report("verify", "c", status=1)["damage"][0]["tensors"] == ["w"]
    run("extract", "c", "tensors/w", "w", "--keep-going", status=1)
    expected = W + 1
    expected[(slice(3, None),) if counts == (2,) else (..., slice(4, None))] = 0
    assert Path("w.damaged").read_bytes() == expected.tobytes()


def test_a_replica_is_checked_too():
    folder = write_dcp("c", {"w": W}, (1,), by_rank=True)
    (folder / "__1.metadata").write_bytes((folder / "__0.metadata").read_bytes().replace(b"__0_0", b"__1_0"))
    (folder / "__1_0.distcp").write_bytes((folder / "__0_0.distcp").read_bytes().replace(W[4].tobytes(), bytes(28)))
    assert "__1_0.distcp" in run("verify", "c", status=1).stderr
    assert tensors_of("c", "-o", "verify=off") == served({"w": W})


def test_one_save_over_another_is_noticed():
    write_dcp("c", {"w": W})
    assert "has overwritten another" in refusal("ls", write_dcp("c", {"other": W, "w": W}, by_rank=True))


@pytest.mark.parametrize(("ranks", "status"), [([1], 0), ([3], 0), ([1, 2], 3), ([], 3)])
def test_a_rank_need_not_write_every_safetensors_file(ranks, status):
    for path in write_dcp_safetensors("c", {"w": W}, (3,)).glob("*-of-00001.*"):
        path.rename(str(path).replace("-of-00001", "-of-00002"))
    for rank in ranks:
        (path,) = write_dcp_safetensors("one", {"buffer": W}, (1,)).iterdir()
        path.rename(f"c/shard-0000{rank}-model-00002-of-00002.safetensors")
    assert ("shard-00003-model-00002" in refusal("ls", "c")) == (ranks != [3])
    run("ls", "c", "-o", "assume=all_ranks", status=status)
    assert status or tensors_of("c", "-o", "assume=all_ranks") == served({"w": W, "buffer": W})
