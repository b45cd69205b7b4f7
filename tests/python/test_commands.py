import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import tensormount
from support import partial
from support.models import served, weights, write_safetensors
from support.packs import files_of, pack_model, restored, tuned, write_folder
from support.stores import add_to_hub_cache, model, save
from support.tool import flip_bit, is_mounted, report, tensors_of


def test_pack_and_verify():
    folder = write_folder("-folder")
    packed = tensormount.pack(folder, "m.tmpack", parity=10, exclude="config.*")
    assert packed.parity_bytes > 0 and packed.files == 2
    assert restored("m.tmpack") == {path: data for path, data in files_of(folder).items() if path != "config.json"}
    assert tensormount.verify("m.tmpack", against=folder, exclude="config.*")
    assert not tensormount.verify("m.tmpack", against=folder)

    flip_bit("m.tmpack", Path("m.tmpack").stat().st_size // 3)
    result = tensormount.verify("m.tmpack")
    assert not result and result.repairable and "m.tmpack" in result.damage[0].message


def test_pack_takes_a_base_and_replaces_only_by_force():
    arrays = weights(2, 300, 300)
    base = pack_model("base", arrays)
    source = write_safetensors("tuned", tuned(arrays))
    assert tensormount.pack(source, "m.tmpack", base=base).bases == [str(base.absolute())]
    with pytest.raises(tensormount.Error, match="the force option"):
        tensormount.pack(source, "m.tmpack")
    assert tensormount.pack(source, "m.tmpack", force=True).bases == []


def test_diff():
    a, b = write_safetensors("a", weights(2)), write_safetensors("b", tuned(weights(3)))
    result = tensormount.diff(a, b)
    assert result and [one.change for one in result.tensors] == ["changed", "changed", "added"]
    assert max(result.tensors[0].values.values()) > 0
    assert not tensormount.diff(a, b, atol=1e-4, right={"drop": "*.2.*"})
    assert not tensormount.diff(a, b, atol=1e-4, right="drop=*.2.*")
    assert tensormount.diff(a, b, "*.0.*", atol=0)


@pytest.mark.filterwarnings("ignore::tensormount.ModelWarning")
def test_what_was_not_compared_is_not_equal():
    partial.new_safetensors_type("a", 1)
    partial.new_safetensors_type("b", 2)
    result = tensormount.diff("a", "b")
    assert result and result.not_compared


@pytest.mark.parametrize(
    "call",
    [tensormount.verify, lambda path: tensormount.diff(path, path), lambda path: tensormount.mount(path).__enter__()],
)
def test_an_absent_source_raises(fuse, call):
    with pytest.raises(tensormount.AbsentError, match="nowhere"):
        call("nowhere")


def test_an_interrupt_that_comes_too_late_to_stop_a_mount_undoes_it(fuse, monkeypatch):
    wait = subprocess.Popen.wait

    def interrupted(process):
        monkeypatch.setattr(subprocess.Popen, "wait", wait)
        assert process.wait() == 0 and is_mounted(Path("point").absolute())
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess.Popen, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tensormount.mount(write_safetensors("m", weights()), "point").__enter__()
    assert not is_mounted(Path("point").absolute())


def test_a_mount_ends_with_its_block_though_a_file_is_open(fuse):
    with tensormount.mount(write_safetensors("m", weights()), views=["npy"]) as tree:
        assert [view.name for view in (tree / "views").iterdir() if view.is_dir()] == ["npy"]
        file = open(tree / "tensors/layer.0.weight", "rb")  # noqa: SIM115
    with file:
        assert not is_mounted(tree) and not tree.exists() and file.read() == weights()["layer.0.weight"].tobytes()


def test_info_and_stats_have_every_field_of_the_json():
    pack = pack_model("m", weights(2) | {"bad": np.array([1, np.nan, 3], "f4")}).absolute()
    assert report("info", pack).items() <= asdict(tensormount.info(pack)).items()
    result, expected = tensormount.stats(pack, "b*"), report("stats", pack, "b*")
    assert expected["tensors"][0].items() <= asdict(result.tensors[0]).items() and set(expected) <= set(asdict(result))
    assert (result.with_nan, result.tensors[0].mean, result.tensors[0].first_nonfinite) == (1, 2, [1])
    assert [one.name for one in tensormount.stats(pack, nonfinite=True).tensors] == ["bad"]


def test_extract_and_convert():
    pack = pack_model("m", weights(2))
    assert tensormount.extract(pack, "files", "out").destination == os.path.abspath("out")
    assert files_of("out") == restored(pack)
    converted = tensormount.convert(pack, "m.gguf", dtype="f16", only="*.1.*")
    assert converted and (converted.format, converted.tensors) == ("gguf", 1)
    assert tensors_of("m.gguf") == served({"layer.1.weight": weights(2)["layer.1.weight"].astype("f2")})


def test_what_keeps_going_is_false_and_warns():
    pack = pack_model("m", weights(2, 600, 600))
    flip_bit(pack, pack.stat().st_size // 4)
    with pytest.raises(tensormount.DamagedError):
        tensormount.extract(pack, "files", "out")
    with pytest.warns(tensormount.ModelWarning, match="damaged"):
        assert not tensormount.extract(pack, "files", "out", keep_going=True)
    large = write_safetensors("large", {"w": np.array([1e9], "f4")})
    with pytest.warns(tensormount.ModelWarning, match="overflowed"):
        assert not tensormount.convert(large, "out.safetensors", dtype="f16", keep_going=True)


def test_shrink_and_restore(store):
    before = save("run/m.safetensors", model()).read_bytes()
    assert set(report("shrink", "run", "--dry-run")) - {"failures"} == set(
        asdict(tensormount.shrink("run", dry_run=True))
    )
    steps = set()
    shrunk = tensormount.shrink("run", store=store, once=True, progress=lambda step, *_: steps.add(step))
    assert shrunk.disk_bytes_after < shrunk.disk_bytes_before and "shrinking" in steps
    assert Path("run/m.safetensors").read_bytes() == before
    assert tensormount.restore(["run"]).folders == [os.path.abspath("run")] and not is_mounted(Path("run").absolute())


def test_a_file_that_cannot_be_restored_is_an_error(store):
    save("run/m.safetensors", model())
    tensormount.shrink("run", store=store, once=True, parity=0)
    (pack,) = (store / "packs").glob("*.tmpack")
    flip_bit(pack, pack.stat().st_size // 2)
    with pytest.raises(tensormount.Error, match="m.safetensors"):
        tensormount.restore("run")


def test_progress_goes_to_a_function_or_a_bar_and_otherwise_nowhere(capsys):
    source, reports = write_safetensors("m", weights()), []
    tensormount.pack(source, "m.tmpack", progress=lambda *one: reports.append(one))
    assert reports[-1][1] == reports[-1][2] >= source.stat().st_size
    tensormount.load_file("m.tmpack", framework="np", progress=lambda *one: reports.append(one))
    assert reports[-1] == ("loading", *[sum(array.nbytes for array in weights().values())] * 2)
    assert tensormount.verify("m.tmpack") and capsys.readouterr().err == ""
    assert tensormount.verify("m.tmpack", progress=True) and "B/s" in capsys.readouterr().err


def test_a_result_has_a_short_repr():
    result = tensormount.diff(write_safetensors("a", weights(200, 2, 2)), write_safetensors("b", weights(200, 2, 3)))
    assert repr(result).startswith("Differences(equal=False, equal_tensors=0, tensors=<200 items>, metadata=[]")
    assert len(repr(result.tensors[0])) < 300 and len(repr(tensormount.info("a"))) < 600


def test_a_notebook_gets_a_table_in_which_names_stay_text():
    table = tensormount.open(write_safetensors("m", {"<script>\x1b": np.ones((2, 3), "f4")} | weights(60, 1, 1)))
    text = table._repr_html_()
    assert "&lt;script&gt;\\x1b" in text and "<script>" not in text and "[2, 3]" in text and "and 11 more" in text


def test_a_home_folder_and_a_models_name(monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("HF_HUB_CACHE", "hub")
    add_to_hub_cache("hub", "name", model())
    tensormount.pack("org/name", "~/m.tmpack")
    assert tensormount.diff("~/m.tmpack", "org/name@main").equal and list(tensormount.open("org/name")) == list(model())
    with pytest.raises(tensormount.AbsentError, match="hf://org/other"):
        tensormount.open("org/other")


def test_the_package_runs_as_the_command():
    environment = os.environ | {"PYTHONPATH": str(Path(tensormount.__file__).parents[1])}
    output = subprocess.check_output([sys.executable, "-m", "tensormount", "--version"], env=environment, text=True)
    assert output == f"tensormount {tensormount.__version__}\n"
