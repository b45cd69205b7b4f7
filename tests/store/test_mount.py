import errno
import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.stores import hashes_of, model, pack_of, read_afresh, save, sha256_of, write_run
from support.system import in_own_system
from support.tool import IS_SANITIZED, TOOL, anonymous_memory, is_running, mounts_under, report, run, wait_until

pytestmark = pytest.mark.usefixtures("store")


def daemon_of(store):
    return json.loads((store / "mnt/.status.json").read_bytes())["pid"]


def open_packs(pid):
    return subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True).stdout.count(".tmpack")


def test_it_learns_of_packs_and_opens_them_only_to_read(store):
    path = save("a.safetensors", model())
    target, content = store / "mnt" / sha256_of(path) / path.name, path.read_bytes()
    run("store", "mount")
    pid = daemon_of(store)
    assert not target.exists()
    run("shrink", path)
    wait_until(lambda: open_packs(pid) == 0)
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        assert path.stat().st_size == len(content) and open_packs(pid) == 0
        assert file.read(100) == content[:100] and open_packs(pid) == 1
    assert os.listdir(target.parent) == [path.name] and not target.with_name("config.json").exists()
    assert os.listdir(store / "mnt") == []
    path.unlink()
    run("store", "prune", "--yes")
    wait_until(lambda: not target.exists())
    assert daemon_of(store) == pid


def test_a_link_cannot_be_written_through():
    run("shrink", path := save("a", model()))
    with pytest.raises(OSError) as failure:
        path.write_bytes(b"")
    assert failure.value.errno == errno.EROFS


def test_reading_it_all_adds_nothing_to_the_cache():
    write_run("m", 3)
    run("shrink", "m")
    hashes_of("m")
    run("store", "unmount")
    assert report("cache", "info")["bytes"] < 100_000


def test_mounting_is_done_once_and_again_after_a_kill(store):
    run("shrink", path := save("a", model()))
    content = path.read_bytes()
    os.kill(pid := daemon_of(store), signal.SIGKILL)
    wait_until(lambda: not is_running(pid))
    assert not report("store", "status")["mounted"]
    processes = [subprocess.Popen([TOOL, "store", "mount"]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert mounts_under(store) == [store / "mnt"] and read_afresh(path) == content
    run("store", "unmount")
    assert "was not mounted" in run("store", "unmount").stderr


def test_a_daemon_that_dies_while_it_is_asked_is_replaced(store):
    run("shrink", path := save("a", model()))
    content = path.read_bytes()
    os.kill(pid := daemon_of(store), signal.SIGSTOP)
    try:
        threads = Path(f"/proc/{pid}/task")
        wait_until(lambda: all("(stopped)" in status.read_text() for status in threads.glob("*/status")))
        mounting = subprocess.Popen([TOOL, "store", "mount"])
        wait_until(lambda: "request_wait_answer" in Path(f"/proc/{mounting.pid}/wchan").read_text())
    finally:
        os.kill(pid, signal.SIGKILL)
    assert mounting.wait() == 0 and read_afresh(path) == content


def test_many_open_files_stay_within_its_descriptors_and_memory(store, effort):
    """The packs are made by `pack`, since `shrink` takes no files this small."""
    (store / "packs").mkdir(parents=True)
    files = {}
    for number in range(effort(150, 10_000)):
        content = save("f", {"w": ("U8", [8], number.to_bytes(8, "little"))}).read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        run("pack", "f", store / "packs" / f"{sha256}.tmpack")
        files[store / "mnt" / sha256 / "f"] = content
    run("store", "mount", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    descriptors = {path: os.open(path, os.O_RDONLY | os.O_DIRECT) for path in files}
    try:
        for _ in range(2):
            assert all(os.pread(descriptors[path], 4096, 0) == content for path, content in files.items())
        assert IS_SANITIZED or anonymous_memory(daemon_of(store)) < 150 << 20
    finally:
        for descriptor in descriptors.values():
            os.close(descriptor)


def test_a_pack_that_lost_its_descriptor_is_read_on_after_a_recoding(store):
    others = [save(f"m/{seed}", model(seed)) for seed in range(1, 7)]
    first, second = (save(f"m/{name}", model(count=count)) for name, count in [("a", 40), ("b", 41)])
    content = second.read_bytes()
    run("store", "mount", "-o", "memory=1M", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (26, 26)))
    run("shrink", "m")
    descriptors = [os.open(path, os.O_RDONLY | os.O_DIRECT) for path in [second, *others]]
    assert all(os.read(descriptor, 8) for descriptor in descriptors)
    first.unlink()
    assert report("store", "prune", "--yes")["recoded"] == [pack_of(store, second).stem]
    assert os.pread(descriptors[0], len(content), 0) == content
    for descriptor in descriptors:
        os.close(descriptor)


def test_an_ordinary_user_can_do_it_all_and_private_files_stay_private(root):
    save("public", model(0))
    shutil.copy(save("private", model(1)), "twin")
    script = """
    echo user_allow_other >>/etc/fuse.conf
    unset TENSORMOUNT_STORE XDG_CONFIG_HOME XDG_DATA_HOME
    as_daemon() { setpriv --reuid daemon --regid daemon --clear-groups "$@"; }
    install -d -o nobody /mnt/m
    install -o nobody -g nogroup -m 644 public twin /mnt/m
    install -o nobody -g nogroup -m 600 private /mnt/m
    cd /mnt
    store=/mnt/home/.local/share/tensormount/store
    as_nobody tensormount shrink m
    as_nobody cmp m/private m/twin
    if as_daemon cat m/public >/dev/null; then exit 1; fi

    as_nobody tensormount store unmount
    as_nobody tensormount store mount -o allow_other
    chmod go+x home/.local home/.local/share home/.local/share/tensormount $store
    as_daemon cat m/public m/twin >/dev/null
    if as_daemon cat m/private >/dev/null || as_daemon ls $store/packs || as_daemon ls $store/record; then exit 1; fi
    test -z "$(find $store/packs $store/record -perm /077)"
    as_nobody tensormount restore m
    as_nobody tensormount store prune --yes
    as_nobody tensormount store unmount
    stat -c '%n %a %U' m/* >&2
    """
    assert in_own_system(script).stderr.endswith("m/private 600 nobody\nm/public 644 nobody\nm/twin 644 nobody\n")


@pytest.mark.parametrize("folder", ["data/tensormount/store", 'a "b" 100% $x\\é'])
def test_enable_writes_a_unit_that_systemd_reads_as_meant(monkeypatch, folder):
    monkeypatch.setenv("XDG_DATA_HOME", os.path.abspath("data"))
    run("store", "enable", "--store", folder, "-o", "memory=64M")
    status = report("store", "status", "--store", folder)
    assert status["enabled"] and status["mounted"] and not report("store", "status")["enabled"]
    (unit,) = Path("config/systemd/user").glob("*.service")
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
    assert list(Path("config").rglob("*.service")) == []
