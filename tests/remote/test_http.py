import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.models import served, weights, write_raw_safetensors, write_safetensors, write_sbgli1, write_sharded
from support.packs import files_of, write_folder
from support.servers import scripted_server
from support.services import Handler, serving
from support.tool import TOOL, assert_eio, refusal, report, run, tensors_of, wait_until
from support.writers import gguf_header

LARGE = weights(4, 1500, 1000)


def read_layer(tree, number):
    return (tree / f"tensors/layer.{number}.weight").read_bytes() == LARGE[f"layer.{number}.weight"].tobytes()


@pytest.mark.parametrize("kind", ["safetensors", "gguf"])
def test_one_tensor_of_20_gb_is_downloaded_once(mount, server, kind):
    path, count, size = server.root / "m", 400, 50_000_000
    if kind == "gguf":
        path.write_bytes(gguf_header([(b"t%d" % i, [size], 24, i * size) for i in range(count)]))
    else:
        ranges = {f"t{i}": [i * size, (i + 1) * size] for i in range(count)}
        write_raw_safetensors(
            path, {name: {"dtype": "I8", "shape": [size], "data_offsets": at} for name, at in ranges.items()}
        )
    header = path.stat().st_size
    os.truncate(path, header + count * size)
    for most in (header + size + (8 << 20), 1):
        tree = mount(f"{server.url}/m")
        assert (tree / "tensors/t123").read_bytes() == bytes(size)
        tree.unmount()
        hits = server.take_hits()
        print(kind, sum(hit.bytes for hit in hits), "bytes in", len(hits), "requests")
        assert 0 < sum(hit.bytes for hit in hits) <= most
        assert len({hit.connection for hit in hits}) <= 40


@pytest.mark.parametrize("source", ["", "model.safetensors.index.json", "model-00002-of-00003.safetensors"])
def test_a_set_resolves_beside_the_url(mount, server, source):
    folder = write_sharded(server.root / "a b", weights())
    tree = mount(f"{server.url}/a%20b/{source}")
    assert tree.tensors() == served(weights()) and files_of(tree / "files") == files_of(folder)


def test_every_command_takes_a_url(server):
    folder = write_folder("model")
    run("pack", folder, server.root / "p.tmpack", "--shard-size", "400K")
    url = f"{server.url}/p.tmpack"
    run("verify", url, "--against", folder)
    run("diff", url, folder)
    run("stats", url, "--check")
    run("convert", url, server.root / "m", "--to", "safetensors")
    run("pack", f"{server.url}/m", "again.tmpack")
    assert tensors_of("again.tmpack") == tensors_of(folder)


class Files(Handler):
    def serve(self, path):
        return self.answer_with_range(Path(path[1:])) if Path(path[1:]).is_file() else self.answer(404)


def test_a_configuration_that_cannot_be_opened_is_not_left_out_of_the_model():
    write_safetensors("model.safetensors", weights())
    with serving(Files) as server:
        server.fault = lambda request: (200, {}, b"{}") if request.path == "/generation_config.json" else None
        assert "ignores range requests" in refusal("extract", f"{server.url}/", "views/model", "out")


def test_what_a_server_cannot_do_is_said(server):
    write_sbgli1(server.root / "set", weights())
    write_safetensors(server.root / "m", LARGE)
    assert "pass the URL of the model's file" in refusal("ls", f"{server.url}/set/manifest.bin")
    assert "ignores range requests" in refusal("ls", f"{server.url}/whole/m")
    assert "/nothing: the server answered 404" in refusal("ls", f"{server.url}/nothing")


@pytest.mark.parametrize("name", ["../m", "%2e%2e/m", "//127.0.0.1:1/m", "http://127.0.0.1:1/m"])
def test_an_index_cannot_make_us_fetch_from_outside_its_folder(server, name):
    write_safetensors(server.root / "m", weights(1))
    (server.root / "set").mkdir()
    (server.root / "set/index").write_text(json.dumps({"weight_map": {"layer.0.weight": name}}))
    refusal("ls", f"{server.url}/set/index")
    assert all(hit.path.startswith("/set/") for hit in server.take_hits())


def test_a_server_that_stops_mid_read_gives_eio_and_the_mount_recovers(mount, server):
    write_safetensors(server.root / "m", LARGE)
    tree = mount(f"{server.url}/slow/m", "threads=1")
    threading.Timer(0.2, server.stop).start()
    assert_eio(lambda: read_layer(tree, 1))
    server.start()
    assert read_layer(tree, 1)


def test_503s_are_retried_a_bounded_number_of_times(mount, server):
    write_safetensors(server.root / "m", LARGE)
    tree, busy = mount(f"{server.url}/m"), server.folder / "busy"
    busy.touch()
    assert "the server answered 503, 5 times" in refusal("ls", f"{server.url}/m")
    assert [hit.status for hit in server.take_hits()].count(503) == 5
    threading.Timer(0.5, busy.unlink).start()
    assert read_layer(tree, 1) and 503 in [hit.status for hit in server.take_hits()]


def test_a_replaced_object_is_an_error_and_never_mixed(mount, server):
    os.utime(write_safetensors(server.root / "m", LARGE), (1, 1))
    tree = mount(f"{server.url}/m", foreground=True)
    assert read_layer(tree, 0)
    write_safetensors(server.root / "m", replacement := weights(4, 1500, 1000, seed=1))
    assert_eio(lambda: read_layer(tree, 3))
    assert "changed on the server" in tree.log.read_text()
    assert mount(f"{server.url}/m").tensors() == served(replacement)


@pytest.mark.parametrize("reader", [["cat"], [sys.executable, "-c", "import sys; open(sys.argv[1], 'rb').read()"]])
def test_ctrl_c_frees_a_waiting_reader(mount, server, reader):
    write_safetensors(server.root / "m", LARGE)
    tree = mount(f"{server.url}/m")
    server.process.send_signal(signal.SIGSTOP)
    waiting = subprocess.Popen(
        [*reader, tree / "tensors/layer.1.weight"],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(
        lambda: "folio_wait" in Path(f"/proc/{waiting.pid}/wchan").read_text()
        or ") D" in Path(f"/proc/{waiting.pid}/stat").read_text()
    )
    waiting.send_signal(signal.SIGINT)
    assert waiting.wait(timeout=40) != 0  # Left to the timeouts, it would wait for minutes.
    server.process.send_signal(signal.SIGCONT)
    assert read_layer(tree, 1)


def test_an_expired_redirect_is_resolved_again_and_credentials_stay_home(mount, server):
    write_safetensors(server.root / "m", LARGE)
    tree = mount(f"http://user:hunter2@127.0.0.1:{server.port}/moved/m?key=hunter2", foreground=True)
    assert read_layer(tree, 0)
    (server.folder / "expired").touch()
    assert read_layer(tree, 3)
    hits = server.take_hits()
    assert 403 in [hit.status for hit in hits]
    assert {(hit.port, hit.authorization != "-") for hit in hits} == {(server.port, True), (server.other_port, False)}
    (server.root / "m").unlink()
    assert_eio(lambda: read_layer(tree, 2))
    mounts = Path("/proc/self/mounts").read_text()
    tree.unmount()
    stored = b"".join(path.read_bytes() for path in Path("xdg/tensormount").iterdir())
    assert f"{server.url}/moved/m" in mounts and f"{server.url}/moved/m" in tree.log.read_text()
    assert b"hunter2" not in (mounts + tree.log.read_text()).encode() + stored


def test_tls_is_verified(server, monkeypatch):
    write_safetensors(server.root / "m", weights())
    url = f"https://127.0.0.1:{server.tls_port}/m"
    assert "SSL_CERT_FILE" in refusal("ls", url)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(server.folder / "cert.pem"))
    assert tensors_of(url) == served(weights())


def test_a_silent_server_is_mentioned():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        command = [TOOL, "ls", f"http://127.0.0.1:{silent.getsockname()[1]}/m"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert "waiting for the server" in process.stderr.readline()
            process.kill()


def test_headers_are_fetched_together():
    write_sharded("set", weights(80, 1, 1))
    together = threading.Barrier(20, timeout=60)
    with scripted_server() as server:
        waiting = {f"set/model-{number:05}-of-00040.safetensors" for number in range(2, 22)}

        def wait_for_the_others(path, offset):
            if path in waiting:
                waiting.remove(path)
                together.wait()

        server.status_for = wait_for_the_others
        assert len(report("ls", f"{server.url}/set/")["tensors"]) == 80 and not together.broken
