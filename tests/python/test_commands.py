import subprocess
from pathlib import Path

import pytest
import tensormount
from support import partial
from support.models import weights, write_safetensors
from support.packs import files_of, pack_model, restored, tuned, write_folder
from support.tool import flip_bit, is_mounted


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
    communicate = subprocess.Popen.communicate

    def interrupted(process):
        monkeypatch.setattr(subprocess.Popen, "communicate", communicate)
        assert process.wait() == 0 and is_mounted(Path("point").absolute())
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess.Popen, "communicate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tensormount.mount(write_safetensors("m", weights()), "point").__enter__()
    assert not is_mounted(Path("point").absolute())


def test_a_mount_ends_with_its_block_though_a_file_is_open(fuse):
    with tensormount.mount(write_safetensors("m", weights()), views=["npy"]) as tree:
        assert [view.name for view in (tree / "views").iterdir() if view.is_dir()] == ["npy"]
        file = open(tree / "tensors/layer.0.weight", "rb")  # noqa: SIM115
    with file:
        assert not is_mounted(tree) and not tree.exists() and file.read() == weights()["layer.0.weight"].tobytes()
