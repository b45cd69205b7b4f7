import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.models import served, weights, write_safetensors
from support.tool import TOOL, is_mounted, is_running, refusal, run, wait_until


@pytest.fixture
def model():
    return write_safetensors("a, b\\model", weights())


def test_unmount_waits_for_the_daemon_and_removes_what_mount_created(mount, model, tmp_path):
    tree = mount(model, point=tmp_path / "new/point")
    pid = tree.status()["pid"]
    tree.unmount()
    assert not is_running(pid) and os.listdir() == [model.name]


def test_a_mount_point_that_existed_stays(mount, model, tmp_path):
    Path("point").mkdir()
    mount(model, point=tmp_path / "point").unmount()
    assert os.listdir("point") == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, ["umount"], ["fusermount3", "-u"]])
def test_signals_and_the_usual_tools_unmount_cleanly(mount, root, model, stop):
    tree = mount(model)
    pid = tree.status()["pid"]
    if isinstance(stop, list):
        subprocess.run([*stop, tree.point], check=True)
    else:
        os.kill(pid, stop)
    wait_until(lambda: not is_running(pid))
    assert not is_mounted(tree.point) and not tree.point.exists()


def test_a_busy_mount_names_its_holder_and_can_be_detached(mount, model):
    tree = mount(model)
    pid = tree.status()["pid"]
    with open(tree / "tensors/layer.0.weight", "rb") as held:
        assert f"(pid {os.getpid()})" in refusal("unmount", tree.point)
        run("unmount", tree.point, "--lazy")
        assert not is_mounted(tree.point)
        assert held.read() == weights()["layer.0.weight"].tobytes()
    wait_until(lambda: not is_running(pid))


def test_a_busy_mount_point_is_refused(mount, model):
    tree = mount(model)
    assert "a model is mounted here already" in refusal(model, tree.point)
    assert "it holds files" in refusal(model, ".")
    assert "not a folder" in refusal(model, model)
    assert tree.tensors() == served(weights())


def test_a_dead_daemons_mount_point_can_be_used_again(mount, model):
    tree = mount(model)
    pid = tree.status()["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert mount(model, point=tree.point).tensors() == served(weights())


def test_auto_unmount_clears_up_after_a_kill(mount, model):
    tree = mount(model, "auto_unmount")
    os.kill(tree.status()["pid"], signal.SIGKILL)
    wait_until(lambda: not is_mounted(tree.point))


def test_a_failed_mount_leaves_nothing(fuse, model, tmp_path):
    os.truncate(model, 5000)
    assert "the file ends inside" in refusal(model.absolute(), "point")
    assert os.listdir() == [model.name]
    assert subprocess.run(["pgrep", "-f", f"{TOOL} {tmp_path}"]).returncode == 1
