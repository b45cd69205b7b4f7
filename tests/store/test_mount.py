"""How a shrunk folder is mounted, and what it is while it is not."""

import os
import shutil
import signal
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support.stores import (
    add_to_hub_cache,
    daemon_of,
    hashes_of,
    model,
    read_afresh,
    save,
    sha256_of,
    tree_of,
    write_run,
)
from support.system import in_own_system
from support.tool import TOOL, cat, is_running, mounts_under, refusal, report, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


def test_reading_it_all_adds_nothing_to_the_cache():
    write_run("m", 3)
    run("shrink", "m")
    hashes_of("m")
    run("store", "unmount")
    assert report("cache", "info")["bytes"] < 100_000


@pytest.mark.parametrize("folder", ["data/tensormount/store", 'a "b" 100% $x\\é'])
def test_enable_writes_a_unit_that_systemd_reads_as_meant(monkeypatch, folder):
    monkeypatch.setenv("XDG_DATA_HOME", os.path.abspath("data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", os.path.abspath("elsewhere"))
    run("shrink", save("m/a", model()), "--store", folder)
    run("store", "unmount", "--store", folder)
    run("store", "enable", "--store", folder, "-o", "memory=64M")
    status = report("store", "status", "--store", folder)
    assert status["enabled"] and status["mounted"]
    (unit,) = Path("home/.config/systemd/user").glob("*.service")
    assert (unit.name == "tensormount-store.service") == folder.startswith("data")
    assert (unit.parent / "default.target.wants" / unit.name).samefile(unit)
    environment = os.environ | {"XDG_RUNTIME_DIR": os.getcwd(), "SYSTEMD_LOG_LEVEL": "debug"}
    dump = subprocess.run(
        ["systemd-analyze", "--user", "verify", unit], capture_output=True, text=True, env=environment
    )
    assert dump.returncode == 0, dump.stderr
    command = next(line for line in dump.stdout.splitlines() if "Command Line:" in line).partition(": ")[2]
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {command}"], text=True).replace("$$", "$")
    assert words.splitlines() == [str(TOOL), "store", "mount", "--store", os.path.abspath(folder), "-o", "memory=64M"]
    run("store", "disable", "--store", folder)
    assert list(Path("home").rglob("*.service")) == []


def state(*arguments):
    return [folder["state"] for folder in report("store", "status", *arguments)["folders"]]


def test_it_is_mounted_once_however_many_ask(store):
    run("shrink", path := save("m/a", model()))
    content = path.read_bytes()
    run("store", "unmount")
    assert state() == ["unmounted"] and "was not mounted" in run("store", "unmount").stderr
    assert stat.S_IMODE(os.stat("m").st_mode) == 0o444 and "store mount" in os.listdir("m")[0]
    processes = [subprocess.Popen([TOOL, "store", "mount"]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert mounts_under(Path.cwd()) == [Path("m").absolute()] and read_afresh(path) == content


@pytest.mark.parametrize("kills_supervisor", [False, True])
def test_a_killed_daemon_is_replaced_and_its_open_files_fail(store, kills_supervisor):
    run("shrink", path := save("m/a", model()))
    content, daemon = path.read_bytes(), daemon_of(store)
    log = os.open("m/log", os.O_WRONLY | os.O_CREAT)
    if kills_supervisor:
        os.kill(int(Path(f"/proc/{daemon}/stat").read_text().rpartition(")")[2].split()[1]), signal.SIGKILL)
    os.kill(daemon, signal.SIGKILL)
    wait_until(lambda: not is_running(daemon))
    with pytest.raises(OSError):
        os.write(log, b"lost")
    with suppress(OSError):
        os.close(log)
    if kills_supervisor:
        assert state() == ["dead"]
        run("store", "mount")
    wait_until(lambda: state() == ["mounted"])
    assert read_afresh(path) == content


def test_a_hung_or_covered_mount_is_reported_as_that(root, store):
    run("shrink", save("m/a", model()))
    subprocess.run(["mount", "-t", "tmpfs", "none", "m"], check=True)
    try:
        assert state() == ["covered"] and "covers it" in refusal("store", "mount")
    finally:
        subprocess.run(["umount", "m"], check=True)
    os.kill(daemon := daemon_of(store), signal.SIGSTOP)
    try:
        assert state() == ["hung"]
        assert "kill the daemon" in run("store", "status").stdout and "kill the daemon" in refusal("store", "mount")
    finally:
        os.kill(daemon, signal.SIGCONT)


def test_an_unmounted_folder_is_read_from_the_store():
    link = add_to_hub_cache("hub", "a", tensors := model(), is_shared=True)
    before = hashes_of("hub")
    run("shrink", "hub")
    run("store", "unmount")
    for source in [link, link.parent, "hub/models--org--a"]:
        assert cat(source, "tensors/layer.1.weight") == tensors["layer.1.weight"].tobytes()
    assert report("verify", "hub")["published_hashes"][0]["matches"]
    run("pack", "hub", "hub.tmpack")
    run("extract", "hub.tmpack", "files", "copy")
    assert list(hashes_of("copy").values()) == list(before.values())
    assert "No such file" in refusal("ls", "hub/absent")


def test_symlinks_in_an_unmounted_folder_lead_where_they_do_mounted():
    save("outside/b.safetensors", model(1))
    save("m/sub/a.safetensors", model())
    save("m/private/c.safetensors", model(2))
    os.chmod("m/private", 0o700)
    os.symlink(Path("outside/b.safetensors").absolute(), "m/sub/absolute")
    os.symlink("../../outside/b.safetensors", "m/sub/relative")
    os.symlink("../private/c.safetensors", "m/sub/guarded")
    run("shrink", "m")
    run("pack", "m/sub", "mounted.tmpack")
    run("store", "unmount")
    run("pack", "m/sub", "unmounted.tmpack")
    assert Path("unmounted.tmpack").read_bytes() == Path("mounted.tmpack").read_bytes()
    assert os.stat("unmounted.tmpack").st_mode == os.stat("mounted.tmpack").st_mode == stat.S_IFREG | 0o600


@pytest.mark.parametrize("target", ["..", "loop"])
def test_a_symlink_that_loops_is_refused_alike_mounted_and_unmounted(target):
    save("m/sub/a.safetensors", model())
    os.symlink(target, "m/sub/loop")
    run("shrink", "m")
    mounted = refusal("pack", "m", "p.tmpack")
    run("store", "unmount")
    unmounted = refusal("pack", "m", "p.tmpack")
    assert "m/sub/loop: " in mounted and "m/sub/loop: " in unmounted


def test_what_root_writes_while_it_is_unmounted_overwrites_nothing(root):
    sha256 = sha256_of(save("m/step/a", model()))
    run("shrink", "m")
    run("store", "unmount")
    os.mkdir("m/step")
    Path("m/step/a").write_text("clash"), Path("m/step/b").write_text("new")
    assert "a.written-while-unmounted-1" in run("store", "mount").stderr
    assert sha256_of("m/step/a") == sha256 and Path("m/step/b").read_text() == "new"
    assert Path("m/step/a.written-while-unmounted-1").read_text() == "clash"


def test_it_can_be_renamed_and_so_can_the_folder_above():
    sha256 = sha256_of(save("project/m/a", model()))
    run("shrink", "project/m")
    run("store", "move", "project/m", "project/n")
    assert os.listdir("project") == ["n"] and sha256_of("project/n/a") == sha256
    run("store", "unmount")
    os.rename("project", "renamed")
    assert "is gone" in refusal("store", "mount")
    run("shrink", "renamed/n")
    assert sha256_of("renamed/n/a") == sha256
    assert "exists already" in refusal("store", "move", "renamed/n", "renamed")


def test_a_copy_of_the_note_does_not_take_the_folder_over(root):
    run("shrink", save("m/a", model()))
    run("store", "unmount")
    shutil.copytree("m", "backup")
    assert "only a copy of the empty mount point" in run("restore", "backup", status=3).stderr


def test_an_ordinary_user_can_do_it_all_and_others_are_held_to_the_modes(root):
    save("public", model(0)), save("private", model(1))
    script = """
    echo user_allow_other >>/etc/fuse.conf
    unset TENSORMOUNT_STORE XDG_DATA_HOME
    as_daemon() { setpriv --reuid daemon --regid daemon --clear-groups "$@"; }
    install -d -o nobody /mnt/work /mnt/work/m
    install -o nobody -g nogroup -m 444 public /mnt/work/m
    install -o nobody -g nogroup -m 600 private /mnt/work/m
    cp private /mnt/original
    cd /mnt/work
    as_nobody tensormount shrink m --json | grep -c disk_bytes_after | grep -qx 3
    as_nobody cmp m/private /mnt/original
    as_nobody sh -c 'echo more >>m/private && mkdir m/new && mv m/public m/new && touch -d @5 m/new/public'

    as_nobody tensormount store unmount
    as_nobody ls m | grep -q 'store mount'
    if as_nobody touch m/lost || as_nobody tar -cf /dev/zero m; then exit 1; fi
    as_nobody tensormount verify m/new/public
    as_nobody tensormount store mount -o allow_other
    as_daemon cat m/new/public >/dev/null
    if as_daemon cat m/private >/dev/null || as_daemon touch m/mine; then exit 1; fi
    as_nobody tensormount restore m
    test -z "$(ls /mnt/home/.local/share/tensormount/store/packs)"
    test "$(stat -c %Y m/new/public)" = 5
    stat -c '%n %a %U' m m/private m/new/public >&2
    """
    assert in_own_system(script).stderr.endswith("m 755 nobody\nm/private 600 nobody\nm/new/public 444 nobody\n")


def test_roots_mount_makes_files_as_their_caller(root):
    save("model", model())
    script = """
    install -d -g daemon -m 775 /mnt/m
    cp model /mnt/m
    tensormount shrink /mnt/m --store /mnt/store
    setpriv --reuid nobody --regid nogroup --groups daemon sh -c 'umask 027; echo >/mnt/m/file; mkdir /mnt/m/folder'
    if as_nobody touch /mnt/m/outsider; then exit 1; fi
    stat -c '%a %U %G' /mnt/m/file /mnt/m/folder >&2
    """
    assert in_own_system(script).stderr.endswith("640 nobody nogroup\n750 nobody nogroup\n")


def test_the_store_is_on_the_folders_own_disk_and_is_found_from_there(small_disk, monkeypatch):
    monkeypatch.delenv("TENSORMOUNT_STORE")
    disk = small_disk("8M")
    sha256 = sha256_of(save(disk / "runs/m/a", model()))
    assert report("shrink", disk / "runs/m")["store"] == str(disk / ".tensormount-0")
    run("store", "unmount")
    assert state() == ["unmounted"]
    shutil.rmtree("data")
    run("restore", disk / "runs/m")
    assert sha256_of(disk / "runs/m/a") == sha256


def test_mounting_a_disks_store_lets_later_commands_find_it(small_disk, monkeypatch):
    monkeypatch.delenv("TENSORMOUNT_STORE")
    disk = small_disk("8M")
    store = report("shrink", save(disk / "m/a", model()))["store"]
    run("store", "unmount")
    shutil.rmtree("data")  # As if the disk had moved to another machine.
    assert state() == []
    run("store", "mount", "--store", store)
    assert state() == ["mounted"]


def test_a_folder_that_holds_an_unmounted_one_is_not_taken_for_whole():
    save("top/other/a", model(1))
    run("shrink", save("top/m/a", model()))
    run("store", "unmount")
    assert "store mount" in refusal("pack", "top", "p.tmpack") and "store mount" in refusal("verify", "top")


def test_a_symlink_back_into_the_mount_does_not_hang_its_daemon():
    content = save("m/a", model()).read_bytes()
    os.link("m/a", "m/best")
    os.symlink(Path("m/a").absolute(), "m/latest")
    run("shrink", "m")
    with open("m/a", "ab") as file:
        file.write(b"more")
    assert Path("m/latest").read_bytes() == Path("m/best").read_bytes() == content + b"more"


def test_a_copy_of_the_store_is_used_only_when_it_is_named(store, monkeypatch):
    run("shrink", save("m/a", model()))
    subprocess.run(["cp", "-a", store, "backup"], check=True)
    Path("m/new").write_text("since the backup")
    for command in [["restore", "m"], ["store", "move", "m", "n"]]:
        assert "unmount it first" in refusal(*command, "--store", "backup")
    run("store", "unmount")
    run("store", "mount", "--store", "backup")
    assert os.listdir("m") == ["a"]
    run("store", "unmount", "--store", "backup")
    monkeypatch.delenv("TENSORMOUNT_STORE")
    run("restore", "m")
    assert sorted(os.listdir("m")) == ["a", "new"]


def test_a_symlink_into_an_unmounted_folder_is_not_taken_for_a_broken_one():
    save("out/b.safetensors", model(1))
    save("m/step/a.safetensors", model())
    os.symlink("../m/step", "out/step")
    os.symlink("../out/b.safetensors", "m/away")
    run("shrink", "m")
    run("store", "unmount")
    assert "store mount" in refusal("verify", "out") and "store mount" in refusal("pack", "out", "p.tmpack")
    assert report("info", "m/away")["tensors"] == report("info", "out/step")["tensors"] == 4


def test_what_root_writes_while_it_is_unmounted_is_not_left_out(root):
    run("shrink", save("m/a", model()))
    run("store", "unmount")
    Path("m/note").write_text("new")
    assert "m/note" in refusal("pack", "m", "p.tmpack")


def test_renaming_a_shrunk_file_changes_its_ctime():
    run("shrink", path := save("m/a", model()))
    before = path.stat()
    after = path.rename("m/b").stat()
    assert after.st_ctime_ns > before.st_ctime_ns and after.st_mtime_ns == before.st_mtime_ns


def test_a_write_clears_set_id_bits_that_are_newer_than_its_descriptor(root, store):
    os.mkdir("m")
    run("shrink", "m")
    with open("m/program", "wb") as file:
        os.chmod("m/program", 0o6755)
        subprocess.run(["echo", "changed"], stdout=file, user=65534, cwd="/", check=True)
    assert stat.S_IMODE((tree_of(store) / "program").stat().st_mode) == 0o755
