import gzip
import json
import os
import shutil
from pathlib import Path

import ml_dtypes
import msgpack
import numpy as np
import pytest
import zstandard
from support.models import served
from support.orbax import DATA_FILE, mark_step, with_crc, write_orbax, zarr3
from support.tool import cat, flip_bit, refusal, report, run, tensors_of
from support.writers import write_torch

W = np.random.default_rng(0).normal(size=(12, 30)).astype("f4")
ARRAYS = {
    "params/dense/kernel": W,
    "params/embed": W[:5, :7].astype(ml_dtypes.bfloat16),
    "layers/0": np.arange(24).reshape(2, 3, 4),
    "mask": W[0] > 0,
    "step": np.array(3, "i4"),
    "empty": W[:0],
}
EVERY_STORE = pytest.mark.parametrize("ocdbt", [True, False], ids=["ocdbt", "folders"])
EVERY_VERSION = pytest.mark.parametrize("version", [2, 3])


def skipped_in(source):
    return {one["name"]: one["reason"] for one in report("ls", source)["skipped"]}


def change_json(values, key, **changes):
    values[key] = json.dumps(json.loads(values[key]) | changes).encode()


def failed_read(source, name="w"):
    result = run("cat", source, f"tensors/{name}", status=None, text=False)
    assert result.returncode != 0 and result.stdout == b""
    return result.stderr.decode()


@EVERY_STORE
@EVERY_VERSION
@pytest.mark.parametrize(("cuts", "compress"), [(1, True), ((4,), True), ((1, 3), False), (2, True), (7, False)])
def test_chunks_of_any_cut_are_joined(ocdbt, version, cuts, compress):
    write_orbax("c", ARRAYS | {"run/name": "first", "unset": None}, cuts, version, ocdbt, compress, custom_metadata=[1])
    assert tensors_of("c") == served(ARRAYS) and not skipped_in("c")
    assert report("ls", "c")["format"] == "orbax"
    assert (cat("c", "metadata/run%2Fname"), cat("c", "metadata/custom_metadata")) == (b"first", b"[1]")
    run("verify", "c")


def test_it_opens_by_its_metadata_in_a_pack_and_in_an_archive():
    write_orbax("c", ARRAYS, 2)
    assert run("pack", "c", "c.tmpack").stderr == ""
    for source in ["c/_METADATA", "c.tmpack", shutil.make_archive("c", "tar", ".", "c")]:
        assert tensors_of(source) == served(ARRAYS)


@EVERY_STORE
def test_a_server_need_not_list_it(server, ocdbt):
    write_orbax(server.root / "c", ARRAYS, 2, ocdbt=ocdbt)
    for source in ["c/", "c/_METADATA"]:
        assert tensors_of(f"{server.url}/{source}") == served(ARRAYS)


@EVERY_STORE
def test_a_run_works_packed_and_as_a_collection(mount, ocdbt):
    for step in (1, 2):
        write_orbax(f"run/{step}/opt_state", {"mu": W}, ocdbt=ocdbt)
        mark_step(write_orbax(f"run/{step}/params", {"w": W * step}, 2, ocdbt=ocdbt).parent)
    assert run("pack", "run", "run.tmpack").stderr == ""
    for source in ["run", "run.tmpack"]:
        assert tensors_of(source) == served({"w": W * 2})
        assert tensors_of(f"{source}/1") == served({"w": W})
        run("verify", source)
        item = mount(source, "collection") / "1/params"
        assert (item / "tensors/w").read_bytes() == W.tobytes()
        assert not {"w", "ocdbt.process_0"} & set(os.listdir(item))
    assert tensors_of(shutil.make_archive("step", "zip", "run", "1")) == served({"w": W})


def test_narrow_integers_are_widened():
    values = np.array([-2, 1, 0, -1], "i1")
    write_orbax("c", {"4": (values * 4).astype(ml_dtypes.int4), "2": values.astype(ml_dtypes.int2)})
    assert tensors_of("c") == served({"4": values * 4, "2": values})


def test_a_shard_may_hold_several_chunks():
    shards = {f"w/{key}": value for key, value in zarr3(W, [8, 20], True, inner=[2, 10]).items()}
    write_orbax("c", {"w": W}, version=3, edit=lambda values: values.update(shards))
    assert tensors_of("c") == served({"w": W})


def test_gzip_column_order_and_big_endian():
    def edit(values):
        change_json(values, "w/.zarray", compressor={"id": "gzip"}, order="F", dtype=">f4")
        values["w/0.0"] = gzip.compress(W.astype(">f4").tobytes("F"))

    assert tensors_of(write_orbax("c", {"w": W}, edit=edit)) == served({"w": W})


@pytest.mark.parametrize("cuts", [1, (1, 4)])
def test_large_chunks_are_converted_without_a_temporary_file_and_read_in_any_order(mount, cuts):
    large = np.random.default_rng(0).integers(0, 9, (3000, 1000), "i4")
    write_orbax("c", {"w": large}, cuts)
    run("convert", "c", "c.safetensors", "-o", "threads=4", env=os.environ | {"TMPDIR": "/proc"})
    assert tensors_of("c.safetensors") == served({"w": large})
    with open(mount("c", "cache=off,memory=1M") / "tensors/w", "rb") as file:
        for row in [1500, 2999, 0, 700]:
            assert os.pread(file.fileno(), 4000, row * 4000) == large[row].tobytes()


def test_older_metadata_and_the_leaves_that_it_aggregated():
    folder = write_orbax("c", {"w": W, "b": W[0], "gone": W[1]}, use_ocdbt=None)
    metadata = json.loads((folder / "_METADATA").read_text())
    for name in ["b", "gone"]:
        metadata["tree_metadata"][f"('{name}',)"]["value_metadata"]["skip_deserialize"] = True
    (folder / "_METADATA").write_text(json.dumps(metadata))
    array = msgpack.ExtType(1, msgpack.packb([[30], "float32", W[2].tobytes()]))
    (folder / "checkpoint").write_bytes(msgpack.packb({"w": "PLACEHOLDER://w", "b": array}))
    assert tensors_of("c") == served({"w": W, "b": W[2]})
    assert skipped_in("c") == {"gone": 'it was not found in the file "checkpoint"'}
    run("verify", "c", status=1)
    (folder / "checkpoint").unlink()
    assert "c/checkpoint: this is missing" in refusal("ls", "c")


def test_placeholders_from_before_there_was_metadata_are_not_taken_for_the_model():
    (write_orbax("c", {"w": W}) / "checkpoint").write_bytes(msgpack.packb({"w": "PLACEHOLDER://w"}))
    Path("c/_METADATA").unlink()
    for command in ["ls", "verify"]:
        assert "from before Orbax wrote such a file" in refusal(command, "c")
    Path("c/_sharding").unlink()
    assert "Orbax stored it outside this file" in skipped_in("c")["w"]
    assert "Orbax stored it outside this file" in refusal("convert", "c", "out.safetensors")


@EVERY_STORE
@pytest.mark.parametrize(
    ("version", "key", "has_every_chunk"), [(2, "w/1.0", True), (2, "w/1.0", False), (3, "w/c/1/0", True)]
)
def test_a_missing_chunk_loses_its_tensor(ocdbt, version, key, has_every_chunk):
    settings = {"store_array_data_equal_to_fill_value": has_every_chunk}
    write_orbax("c", {"w": W, "b": W[0]}, 2, version, ocdbt, edit=lambda values: values.pop(key), **settings)
    assert tensors_of("c") == served({"b": W[0]})
    assert f'the chunk "{key}" is missing' in skipped_in("c")["w"]
    assert run("convert", "c", "out.safetensors", status=None).returncode != 0 and not Path("out.safetensors").exists()
    run("verify", "c", status=1)


@EVERY_STORE
def test_a_chunk_that_the_writer_was_free_to_omit_is_zeros_only_if_the_user_says_so(ocdbt):
    settings = {"store_array_data_equal_to_fill_value": None}
    write_orbax("c", {"w": W}, (2,), 3, ocdbt, edit=lambda values: values.pop("w/c/1/0"), **settings)
    for command in ["ls", "verify"]:
        message = refusal(command, "c")
        assert 'the chunk "w/c/1/0" is missing' in message and "assume=all_chunks" in message
    assert tensors_of("c", "-o", "assume=all_chunks") == served({"w": np.vstack([W[:6], np.zeros_like(W[6:])])})


def test_a_shard_may_not_lack_a_chunk_within_the_array():
    def edit(values):
        values["w/c/0/0"] = with_crc(b"\xff" * 16)

    write_orbax("c", {"w": W}, version=3, edit=edit)
    assert 'a shard of "w" lacks a chunk' in failed_read("c")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"compressor": {"id": "lzma"}}, 'its codec "lzma" is not supported'),
        ({"filters": [{"id": "delta"}]}, "it has Zarr filters"),
        ({"dtype": "float8_e3m4"}, 'its type "float8_e3m4" is not supported'),
        ({"chunks": [0, 30]}, 'no valid "chunk shape"'),
        ({"chunks": [12]}, 'no valid "chunk shape"'),
        ({"shape": [2**62, 30]}, 'no valid "shape"'),
        ({"shape": [2**40, 30]}, '"w/1.0" is missing'),
        ({"compressor": None}, "does not have the size of its shape"),
        ({"shape": [2**30, 30], "chunks": [2**30, 30]}, "decompression bomb"),
    ],
)
def test_an_array_that_cannot_be_read_is_skipped_with_the_cause(changes, words):
    write_orbax("c", {"w": W}, edit=lambda values: change_json(values, "w/.zarray", **changes))
    assert words in skipped_in("c")["w"]


def test_a_copy_without_hidden_files_is_explained():
    (write_orbax("c", {"w": W}, ocdbt=False) / "w/.zarray").unlink()
    assert "with its hidden files" in skipped_in("c")["w"]


def test_omitted_chunks_count_against_the_limit():
    def edit(values):
        grid = {"name": "regular", "configuration": {"chunk_shape": [1] * 60}}
        change_json(values, "w/zarr.json", shape=[2] * 60, chunk_grid=grid, codecs=["bytes"])

    write_orbax("c", {"w": W.astype("u1")}, version=3, edit=edit, store_array_data_equal_to_fill_value=False)
    assert "more than 4,000,000 chunks" in refusal("ls", "c", "-o", "assume=all_chunks")


@pytest.mark.parametrize(
    ("chunk", "words"),
    [
        (b"no zstd", "is damaged"),
        (zstandard.compress(W.tobytes())[:-9], "ends too early"),
        (zstandard.compress(W.tobytes()[:-1]), "is shorter than its recorded size"),
        (zstandard.compress(W.tobytes() + b"x"), "is longer than its recorded size"),
    ],
    ids=["garbage", "cut", "short", "long"],
)
def test_a_damaged_chunk_is_found_when_read_and_not_when_opened(chunk, words):
    write_orbax("c", {"w": W}, edit=lambda values: values.update({"w/0.0": chunk}))
    assert not skipped_in("c")
    assert f'a chunk of "w" {words}' in failed_read("c")
    run("verify", "c", status=1)


def test_a_zstd_checksum_passes_before_any_byte_is_served():
    noise = np.random.default_rng(0).integers(0, 256, 6 << 20, "u1")
    chunk = zstandard.ZstdCompressor(write_checksum=True).compress(noise.tobytes())
    write_orbax("c", {"w": noise}, ocdbt=False, edit=lambda values: values.update({"w/0": chunk}))
    assert tensors_of("c") == served({"w": noise})
    flip_bit("c/w/0", 1000)
    assert "checksum" in failed_read("c")


def test_the_index_of_a_shard_is_checked():
    flip_bit(write_orbax("c", {"w": W}, version=3, ocdbt=False) / "w/c/0/0", -1)
    assert "has an index that fails its CRC-32C check" in failed_read("c")
    assert tensors_of("c", "-o", "verify=off") == served({"w": W})


@pytest.mark.parametrize(("name", "what"), [("manifest.ocdbt", "the manifest"), (DATA_FILE, "a node of the index")])
def test_the_database_is_checked(name, what):
    path = write_orbax("c", ARRAYS) / name
    flip_bit(path, -6)
    result = run("ls", "c", status=1)
    assert f"{name}: byte" in result.stderr and f"{what} fails its CRC-32C check" in result.stderr
    os.truncate(path, 10)
    assert f"{what} is cut short" in refusal("ls", "c")


@pytest.mark.parametrize(
    ("gone", "words"),
    [("_METADATA", "did not finish"), ("manifest.ocdbt", "did not finish"), (DATA_FILE, "checkpoint is missing")],
)
def test_a_missing_file_is_refused_by_name(gone, words):
    (write_orbax("c", ARRAYS) / gone).unlink()
    message = refusal("ls", "c")
    assert f"c/{gone}: " in message and words in message


def test_leaves_that_share_a_place_in_the_store_are_refused():
    write_orbax("c", {"a/b": W, "a.b": W})
    assert "one has overwritten the other" in refusal("ls", "c")


def test_an_unfinished_save_is_refused():
    write_orbax("7.orbax-checkpoint-tmp-0/default", ARRAYS)
    mark_step(write_orbax("alone", ARRAYS), committed=False)
    mark_step(write_orbax("8/default", ARRAYS).parent, committed=False)
    for source in ["7.orbax-checkpoint-tmp-0", "7.orbax-checkpoint-tmp-0/default/", "alone", "8"]:
        assert "the save did not finish" in refusal("ls", source)
        result = run("verify", source, status=None)
        assert result.returncode != 0 and "the save did not finish" in result.stdout + result.stderr


def test_a_lost_item_is_not_replaced_by_another():
    mark_step(write_orbax("5/opt_state", ARRAYS).parent, trees=["opt_state", "params"])
    assert "5/params/_METADATA: this is missing" in refusal("ls", "5")
    assert "5/params/_METADATA: this is missing" in run("verify", "5", status=3).stderr
    assert tensors_of("5/opt_state") == served(ARRAYS)


@pytest.mark.parametrize("prefix", ["", "checkpoint_"])
def test_a_run_opens_at_its_latest_finished_step(prefix):
    for step, committed in [(9, True), (10, True), (11, False), ("12.orbax-checkpoint-tmp", False)]:
        leaves = {"step": np.array(int(str(step)[:2]))}
        mark_step(write_orbax(f"run/{prefix}{step}/default", leaves).parent, committed)
    assert tensors_of("run") == served({"step": np.array(10)})
    assert tensors_of(f"run/{prefix}9") == tensors_of("run", "-o", f"model={prefix}9") == served({"step": np.array(9)})


@pytest.mark.parametrize(
    ("items", "chosen"), [(["opt_state", "params"], "params"), (["mine"], "mine"), (["teacher", "student"], None)]
)
def test_a_step_opens_at_the_item_with_the_weights(items, chosen):
    for item in items:
        write_orbax(f"5/{item}", {item: W})
    Path("5/metrics").mkdir()
    mark_step("5")
    if chosen:
        assert tensors_of("5") == served({chosen: W})
    else:
        assert "student, teacher" in refusal("ls", "5")
    assert tensors_of("5", "-o", f"model={items[0]}") == served({items[0]: W})


@pytest.mark.parametrize("remains", ["", "default", "default/d"])
def test_a_step_that_has_lost_its_metadata_is_not_passed_over(remains):
    mark_step(write_orbax("run/9/default", {"w": W}).parent)
    Path("run/10", remains).mkdir(parents=True)
    assert "10/_CHECKPOINT_METADATA: this is missing" in refusal("ls", "run")
    assert "10/_CHECKPOINT_METADATA" in run("verify", "run", status=None).stderr
    assert run("verify", "run", status=None).returncode != 0


def test_logs_and_a_trainers_state_do_not_hide_the_latest_step():
    mark_step(write_orbax("run/9/default", {"w": W}).parent)
    Path("run/2024").mkdir()
    Path("run/2024/log.txt").write_text("loss")
    write_torch("run/data_state.pt", {"epoch": 1}, {})
    assert tensors_of("run") == served({"w": W}) and "not data_state.pt" in run("ls", "run").stderr
    run("verify", "run")
