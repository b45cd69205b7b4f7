"""Promise 9: with no options a command gives the right result, or refuses with the cause."""

import hashlib
import json
import os
import shutil
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensormount
from support.checkpoints import write_dcp, write_dcp_safetensors
from support.models import served, weights, write_safetensors, write_sharded
from support.packs import files_of, pack_model, tuned
from support.servers import scripted_server
from support.stores import add_to_hub_cache
from support.tool import assert_eio, cat, flip_bit, on_terminal, refusal, report, run, tensors_of
from support.writers import write_tar

OLD, NEW = weights(3, 100, 100), weights(3, 100, 100, seed=1)


@pytest.mark.parametrize(
    "command",
    [
        "pack other base.tmpack --force",
        "convert other base.tmpack --to safetensors --force",
        "extract other tensors/layer.0.weight base.tmpack --force",
    ],
)
def test_force_spares_a_base_that_a_neighbour_needs(command):
    pack_model("base", OLD)
    pack_model("tuned", tuned(OLD), "--base", "base.tmpack")
    write_safetensors("other", NEW)
    assert "tuned.tmpack" in refusal(*command.split())
    run("verify", "tuned.tmpack")
    run("pack", "tuned.tmpack", "tuned.tmpack", "--force")
    run(*command.split())


def test_a_base_may_be_replaced_by_one_that_serves_as_well():
    pack_model("base", OLD)
    pack_model("tuned", tuned(OLD), "--base", "base.tmpack")
    run("pack", "base.safetensors", "base.tmpack", "--force", "--parity", 5, "--shard-size", "60K")
    run("verify", "tuned.tmpack", "--against", "tuned.safetensors")


@pytest.mark.parametrize(
    "command",
    [
        "pack {} out",
        "convert {} out --to gguf",
        "extract {} files out",
        "extract {} views/model out",
        "extract {} . out",
    ]
    + ["cat {} files/model.safetensors", "cat {} views/model/model.safetensors", "verify {}"],
)
def test_a_whole_read_checks_the_published_hash(command):
    flip_bit(add_to_hub_cache("hub", "m", OLD), -1)
    arguments = command.format("hub/models--org--m").split()
    result = run(*arguments, status=1, text=False)
    assert b"assume=edited" in result.stdout + result.stderr and not Path("out").exists()
    run(*arguments, "-o", "assume=edited", text=False)


@pytest.mark.parametrize("packed", [False, True])
def test_a_single_file_and_shards_are_one_model_only_where_they_agree(packed):
    changed = OLD | {"layer.2.weight": OLD["layer.2.weight"].copy()}
    changed["layer.2.weight"][-1, -1] += 1
    write_safetensors(write_sharded("m", OLD) / "model.safetensors", changed)
    source = run("pack", "m", "p") and "p" if packed else "m"
    assert cat(source, "tensors/layer.0.weight") == OLD["layer.0.weight"].tobytes()
    assert "loaders disagree" in run("convert", source, "out.safetensors", status=3).stderr
    assert tensors_of(source, "-o", "model=model.safetensors") == served(changed)
    assert tensors_of(source, "-o", "model=model.safetensors.index.json") == served(OLD)


@pytest.mark.parametrize("other", [weights(2, 100, 100), weights(3, 100, 99), None], ids=["fewer", "shapes", "damaged"])
def test_a_single_file_with_other_tensors_is_refused_at_once(other):
    single = write_safetensors(write_sharded("m", OLD) / "model.safetensors", other or OLD)
    os.truncate(single, single.stat().st_size - (other is None))
    assert "-o model=" in run("ls", "m", status=3).stderr


STATE = {"w": np.arange(24, dtype="f4").reshape(8, 3)}


@pytest.mark.parametrize("by_rank", [False, True])
@pytest.mark.parametrize("command", ["verify step", "ls step", "pack step p"])
def test_a_checkpoint_that_a_second_save_wrote_into(command, by_rank):
    write_dcp("step", STATE, by_rank=by_rank)
    time.sleep(0.05)
    for metadata in Path("step").glob("*.metadata"):
        metadata.touch()
    os.utime("step/__1_0.distcp", (time.time() + 100,) * 2)
    assert "assume=one_save" in refusal(*command.split())
    run(*command.split(), "-o", "assume=one_save")


def test_a_slow_copy_of_a_checkpoint_is_no_mixture():
    write_dcp("step", STATE)
    if subprocess.check_output(["stat", "-c%W", "step/__0_0.distcp"]).strip() == b"0":
        pytest.skip("this filesystem keeps no times of creation")
    os.utime("step/.metadata", (time.time() - 3600,) * 2)
    assert run("verify", "step").stderr == ""


def test_a_copy_that_keeps_the_times_of_a_mixture_is_refused():
    write_dcp("step", STATE)
    os.utime("step/.metadata", (1000, 1000))
    os.utime("step/__0_0.distcp", (1003, 1003))
    assert "assume=one_save" in refusal("ls", "step")


@pytest.mark.parametrize("folder", ["step", "step/sharded"])
def test_the_last_rank_must_be_shown_to_be_there(folder):
    embedding = {"model.embed_tokens.weight": np.arange(36, dtype="f4").reshape(12, 3)}
    write_dcp_safetensors(folder, embedding, (3,))
    assert "assume=all_ranks" in run("ls", "step", status=3).stderr
    assert tensors_of("step", "-o", "assume=all_ranks") == served(embedding)
    Path("step/config.json").write_text('{"vocab_size": 12, "hidden_size": 3}')
    assert tensors_of("step") == served(embedding)
    max(Path(folder).glob("shard-*")).unlink()
    assert "a rank is missing" in run("convert", "step", "out.safetensors", status=3).stderr


def test_replicas_that_differ_fail_the_read():
    Path("step").mkdir()
    for rank in (1, 2):
        info = {"DCP_SHARDING_INFO": json.dumps({name: {"saved_offsets": [0]} for name in "ab"})}
        tensors = {"a": np.ones(2, "f4"), "b": np.full(2, rank, "f4")}
        write_safetensors(f"step/shard-{rank:05}-model-00001-of-00001.safetensors", tensors, info)
    assert [one["tensors"] for one in report("verify", "step", status=1)["damage"]] == [["b"]]
    assert "differs" in refusal("convert", "step", "out.safetensors", status=1)
    assert cat("step", "tensors/a") == cat("step", "tensors/b", "-o", "verify=off") == np.ones(2, "f4").tobytes()


def test_a_rank_whose_second_save_did_not_finish():
    Path(write_dcp("step", STATE, by_rank=True), "__1.metadata.tmp").touch()
    assert "did not finish" in refusal("ls", "step")


@pytest.mark.parametrize(
    "stale", ["adapter_config.json", "chat_template.jinja", "generation_config.json", "pytorch_model.bin"]
)
def test_extract_leaves_nothing_of_another_model_that_a_loader_would_use(stale):
    Path(write_sharded("new", NEW), "config.json").write_text("{}")
    Path("out").mkdir()
    for name in ["config.json", "notes.txt", stale]:
        Path("out", name).write_text("old")
    before = files_of("out")
    assert stale in refusal("extract", "new", "files", "out", "--force") and files_of("out") == before
    Path("out", stale).unlink()
    run("extract", "new", "files", "out", "--force")
    assert files_of("out") == files_of("new") | {"notes.txt": b"old"}


def test_weights_alone_go_with_the_configuration_that_is_there():
    Path("out").mkdir()
    Path("out/config.json").write_text("{}")
    Path("out/tokenizer.json").write_text("{}")
    run("extract", write_safetensors("m", NEW), "views/model", "out")
    assert tensors_of("out") == served(NEW)


def test_a_value_that_overflows_is_no_success():
    write_safetensors("m", {"w": np.array([1, 1e6], "f4"), "mask": np.array([-np.inf], "f4"), "d": np.array([1e300])})
    assert "too large for F16" in refusal("convert", "m", "out.safetensors", "--dtype", "f16", "-o", "drop=d")
    assert "too large for F32" in refusal("cat", "m", "views/f32/d") and not Path("out.safetensors").exists()
    assert report("convert", "m", "out.safetensors", "--dtype=f16", "--keep-going", status=1)["overflowed"] == [
        "w",
        "d",
    ]


def two_models_of_one_size_and_time():
    for name, arrays in [("m", OLD), ("n", NEW)]:
        os.utime(write_safetensors(name, arrays), (1, 1))


def test_a_rewrite_that_keeps_the_time_fails_the_read(mount):
    two_models_of_one_size_and_time()
    tree = mount("m")
    time.sleep(0.05)
    os.chmod("n", 0o600)
    subprocess.run(["cp", "-p", "n", "m"], check=True)
    assert_eio((tree / "tensors/layer.1.weight").read_bytes)


def test_a_rewrite_that_keeps_the_time_fails_the_library_too():
    two_models_of_one_size_and_time()
    with tensormount.open("m") as model:
        time.sleep(0.05)
        os.chmod("m", 0o640)
        assert model["layer.0.weight"].tobytes() == OLD["layer.0.weight"].tobytes()
        time.sleep(0.05)
        os.chmod("n", 0o640)
        subprocess.run(["cp", "-p", "n", "m"], check=True)
        with pytest.raises(tensormount.TemporaryError):
            model["layer.1.weight"].tobytes()


def test_other_changes_of_the_ctime_do_not_disturb_a_mount(mount):
    tree = mount(write_safetensors("m", OLD))
    time.sleep(0.05)
    os.chmod("m", os.stat("m").st_mode)
    os.link("m", "other")
    os.unlink("other")
    assert tree.tensors() == served(OLD)


def test_a_server_that_cannot_show_a_change_is_refused_unless_checksums_would():
    pack_model("m", OLD)
    with scripted_server() as server:
        server.validators = {}
        assert "assume=unchanging" in refusal("ls", f"{server.url}/m.safetensors")
        assert tensors_of(f"{server.url}/m.safetensors", "-o", "assume=unchanging") == served(OLD)
        assert tensors_of(f"{server.url}/m.tmpack") == served(OLD)


def test_what_follows_the_end_of_a_tar_is_refused():
    tar = write_tar("m.tar", {"model.safetensors": write_safetensors("m", OLD).read_bytes()}).read_bytes()
    Path("m.tar").write_bytes(tar + bytes(2 << 20))
    run("verify", "m.tar")
    Path("m.tar").write_bytes(tar + tar)
    assert f"head -c {len(tar)}" in refusal("verify", "m.tar") and "another model follows" in refusal("ls", "m.tar")


def test_diff_compares_what_configures_the_models():
    Path(write_sharded("a", OLD), "config.json").write_text('{"rope": {"theta": 1e4}, "transformers_version": "4"}')
    shutil.copytree("a", "b")
    Path("b/config.json").write_text('{"transformers_version": "5", "rope": {"theta": 10000}}')
    assert report("diff", "a", "b")["equal"]
    Path("b/config.json").write_text('{"rope": {"theta": 1e6}}')
    Path("b/chat_template.jinja").write_text("x")
    assert report("diff", "a", "b", status=1)["files"] == [
        {"name": "config.json", "change": "changed", "keys": ["rope"]},
        {"name": "chat_template.jinja", "change": "added", "keys": []},
    ]
    run("diff", "a", "b", "--ignore-metadata")
    run("diff", "a", write_safetensors("weights-alone", OLD))


@pytest.mark.parametrize("size", [1e308, 1e-300])
def test_figures_of_very_large_and_very_small_values(size):
    write_safetensors("a", {"w": np.array([1, 1, 0.5, 0.5]) * size})
    write_safetensors("b", {"w": np.array([0.5, 0.5, 0.25, 0.25]) * size})
    [stats] = report("stats", "a")["tensors"]
    assert [stats["mean"] / size, stats["std"] / size] == pytest.approx([0.75, 0.25])
    assert report("diff", "a", "b", status=1)["tensors"][0]["values"]["relative_error"] == pytest.approx(0.5)


@pytest.mark.parametrize("columns", [40, 80])
def test_a_narrow_terminal_still_shows_where_the_nan_is(columns):
    values = np.random.default_rng(0).normal(-0.006, 0.13, (20, 400)).astype("f4")
    values[19, 399] = np.nan
    write_safetensors("m", {"model.layers.10.self_attn.q_proj.weight": values})
    assert "[19,399]" in on_terminal(columns, "stats", "m")[1]


def test_a_weight_that_cannot_be_checked_does_not_pass_the_check():
    write_safetensors("m", {"w": ("F6_E2M3", [4], struct.pack("3x"))})
    assert "not checked" in run("stats", "m", "--check", status=1).stderr


@pytest.mark.parametrize("command", ["verify {}", "cat {} views/model/config.json", "extract {} views/model out"])
def test_a_downloads_configuration_is_checked_too(command):
    link = add_to_hub_cache("hub", "m", OLD).with_name("config.json")
    link.symlink_to("../../blobs/" + hashlib.sha1(b"blob 2\0{}").hexdigest())
    arguments = command.format("hub/models--org--m").split()
    link.write_text("[]")
    result = run(*arguments, status=1)
    assert "Git SHA-1" in result.stdout + result.stderr
    link.write_text("{}")
    run(*arguments)


@pytest.mark.parametrize("destination", ["out/model.safetensors", "out --to safetensors --shard-size 1G"])
def test_convert_writes_no_model_beside_another_ones_adapter(destination):
    Path("out").mkdir()
    Path("out/adapter_config.json").write_text("{}")
    assert "adapter_config.json" in refusal("convert", write_safetensors("new", NEW), *destination.split(), "--force")
