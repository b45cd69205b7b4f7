import ctypes
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.servers import Nginx
from support.tool import Mount, is_mounted, mounts_under, run

CLONE_NEWNS = 0x20000


def pytest_addoption(parser):
    parser.addoption("--interop", action="store_true", help="also compare with other libraries on real models")
    parser.addoption("--shipping", action="store_true", help="also build and install a package from a fresh clone")
    parser.addoption("--soak", action="store_true", help="run the long versions of the fault and limit tests")


def pytest_xdist_auto_num_workers():
    return len(os.sched_getaffinity(0)) + 1  # Many tests wait rather than compute.


def is_worker(config):
    return hasattr(config, "workerinput")


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and so would every process that a test means to interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The same for SIGHUP under nohup. Unlike ignoring it, a handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)
    # Each test has its own XDG_CACHE_HOME, but those that compile should share the user's ccache.
    os.environ.setdefault("CCACHE_DIR", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "ccache")))
    # A test that makes a mount namespace would copy the other workers' mounts, and keep their daemons from ending.
    # Whoever may not make one here cannot do so in a test either.
    if is_worker(config) and ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0:
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)


def pytest_ignore_collect(collection_path, config):
    name = collection_path.name
    return True if name in ("interop", "shipping") and not config.getoption(name) else None


def pytest_sessionfinish(session):
    if is_worker(session.config):
        return
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("CI"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure(config):
    if is_worker(config):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (len(stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped"))
    if os.environ.get("CI"):
        failed, skipped = failed + skipped, 0
    print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" if skipped else ""))


@pytest.fixture(autouse=True)
def own_folder_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("TENSORMOUNT_STORE", str(tmp_path / "store"))


@pytest.fixture
def effort(request):
    """Chooses between a quick amount of work and a long one."""
    return lambda quick, long: long if request.config.getoption("soak") else quick


@pytest.fixture
def fuse():
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")


@pytest.fixture
def root(fuse):
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def mount(fuse, tmp_path):
    """Mounts a source, and unmounts whatever the test leaves mounted."""
    points = []

    def start(source, options=None, **keywords):
        point = keywords.pop("point", None) or tmp_path / f"mnt{len(points)}"
        points.append(point)
        return Mount(source, point, options, **keywords)

    yield start
    for point in filter(is_mounted, dict.fromkeys(points)):
        if run("unmount", point, status=None).returncode != 0:
            subprocess.run(["fusermount3", "-uqz", point], check=False)


@pytest.fixture
def store(fuse, tmp_path, monkeypatch):
    """Where `shrink` will put its store. Any store under the test's folder is unmounted afterwards."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    yield tmp_path / "store"
    for point in mounts_under(tmp_path):
        if run("unmount", point, status=None).returncode != 0:
            run("unmount", "--lazy", point)


@pytest.fixture
def server(tmp_path):
    nginx = Nginx(tmp_path / "nginx")
    yield nginx
    nginx.stop()


@pytest.fixture
def small_disk(root, tmp_path):
    """Mounts a tmpfs of the given size."""
    point = tmp_path / "disk"

    def make(size):
        point.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", point], check=True)
        return point

    yield make
    subprocess.run(["umount", "--lazy", point], check=True)
