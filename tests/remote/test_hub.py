import hashlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.models import served, weights, write_raw_safetensors, write_safetensors, write_sharded
from support.packs import files_of
from support.services import mock_hub
from support.tool import IS_SANITIZED, TOOL, assert_eio, cat, flip_bit, refusal, report, run, tensors_of

ARRAYS = weights()
REPO = "hf://org/repo"


@pytest.fixture
def hub(monkeypatch):
    with mock_hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


def commit(name="models/org/repo/c1"):
    (folder := Path("hub", name)).mkdir(parents=True, exist_ok=True)
    return folder


def publish(name="models/org/repo/c1", arrays=ARRAYS):
    return write_safetensors(commit(name) / "model.safetensors", arrays)


def resolves(hub):
    return [seen for seen in hub.seen if "/resolve/" in seen.path]


@pytest.mark.timeout(900)
def test_a_large_file_is_resolved_once_and_again_when_its_address_expires(hub, mount, request):
    size = 10**10 if request.config.getoption("soak") else 20 << 20 if IS_SANITIZED else 300 << 20
    header = {"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
    os.truncate(path := write_raw_safetensors(commit() / "model.safetensors", header), path.stat().st_size + size)
    with open(mount(REPO, "cache=off,memory=32M") / "tensors/w", "rb", buffering=0) as file:
        assert file.read(1 << 20) == bytes(1 << 20) and len(resolves(hub)) == 1
        hub.cdn.epoch += 1
        while chunk := file.read(1 << 20):
            assert chunk == bytes(len(chunk))
    assert [(seen.method, seen.headers["Range"]) for seen in resolves(hub)] == [("HEAD", None)] * 2


def test_a_revision_is_pinned_and_listed_by_pages(hub, mount):
    folder = write_sharded(commit() / "sub folder", ARRAYS)
    (folder / "config.json").write_text("{}")
    tree = mount(f"{REPO}/sub folder")
    hub.revisions["main"] = publish("models/org/repo/c2", weights(seed=1)).parent.name
    assert tree.tensors() == served(ARRAYS) and files_of(tree / "files") == files_of(folder)
    assert "no such file or folder" in refusal("ls", f"{REPO}/nothing")
    assert "check the revision" in refusal("ls", f"{REPO}@nothing")


@pytest.mark.parametrize(
    ("source", "folder"),
    [
        ("hf://models/org/repo", "models/org/repo/c1"),
        ("hf://datasets/org/repo@v1/model.safetensors", "datasets/org/repo/v1"),
        ("hf://spaces/org/repo@refs/pr/1/model.safetensors", "spaces/org/repo/pr"),
        ("hf://org/repo@refs%2Fpr%2F1", "models/org/repo/pr"),
        ("hf://org/repo@refs/convert/parquet/", "models/org/repo/converted"),
        ("hf://buckets/org/repo/deep", "buckets/org/repo/deep"),
        ("{}/org/repo/resolve/main/model.safetensors?download=true", "models/org/repo/c1"),
        ("{}/datasets/org/repo/blob/main/model.safetensors", "datasets/org/repo/c1"),
        ("{}/org/repo/tree/main", "models/org/repo/c1"),
        ("{}/org/repo", "models/org/repo/c1"),
        ("{}/datasets/org/repo/", "datasets/org/repo/c1"),
    ],
)
def test_every_form_of_address(hub, monkeypatch, source, folder):
    publish(folder)
    hub.revisions |= {"refs/pr/1": "pr", "refs/convert/parquet": "converted"}
    hub.access = "private"
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert cat(source.format(hub.url), "tensors/layer.0.weight") == ARRAYS["layer.0.weight"].tobytes()
    assert hub.cdn.seen and not any(seen.headers["Authorization"] for seen in hub.cdn.seen)


@pytest.mark.parametrize(
    ("variable", "value", "file"),
    [
        ("HUGGING_FACE_HUB_TOKEN", "secret", None),
        ("HF_TOKEN_PATH", "mine", "mine"),
        ("HF_HOME", "~/hf", "home/hf/token"),
        ("XDG_CACHE_HOME", "", "home/.cache/huggingface/token"),
        ("HF_TOKEN", "", "xdg/huggingface/token"),
    ],
)
def test_the_token_is_found_where_the_library_keeps_it(hub, monkeypatch, variable, value, file):
    publish()
    hub.access = "private"
    assert "hf auth login" in refusal("ls", REPO)
    monkeypatch.setenv(variable, value)
    if file:
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text("secret\r\n")
    run("ls", REPO)


def test_a_gated_repository_says_why(hub):
    publish()
    hub.access = "gated"
    for text in [refusal("ls", REPO), cat(REPO, "model.safetensors/ERROR.txt", "-o", "collection").decode()]:
        assert "Access is restricted" in text and f"ask for access at {hub.url}/org/repo" in text


def limit(hub, seconds, times):
    left = [(429, {"RateLimit": f'"resolvers";r=0;t={seconds}'})] * times
    hub.fault = lambda request: left.pop() if left and "/resolve/" in request.path else None


def test_a_rate_limit_is_waited_out(hub):
    publish()
    limit(hub, 0, 6)
    assert "waiting 1 s" in run("ls", REPO).stderr and len(resolves(hub)) == 7


def test_a_long_wait_is_announced_and_can_be_interrupted(hub):
    publish()
    limit(hub, 299, 1)
    with subprocess.Popen([TOOL, "verify", REPO], stderr=subprocess.PIPE, text=True) as process:
        assert "waiting 300 s" in process.stderr.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT and len(resolves(hub)) == 1


@pytest.mark.parametrize("source", [REPO, f"{REPO}/model.safetensors"])
def test_a_whole_file_is_checked_against_its_hash(hub, source):
    path = publish()
    assert report("verify", source)["unchecked_tensors"] == 0
    assert report("ls", source, "--files")["files"][0]["sha256"] == hub.hashes[path]
    flip_bit(path, -1)
    for command in [["verify"], ["pack", "out"], ["extract", "files", "out"], ["cat", "files/model.safetensors"]]:
        assert b"the Hub's listing" in run(command[0], source, *command[1:], status=1, text=False).stderr
    assert not Path("out").exists()


def test_blocks_that_failed_their_hash_are_not_served_again(hub):
    path = publish()
    hub.hashes[path] = hashlib.sha256(path.read_bytes()).hexdigest()
    before = path.stat()
    for status in (1, 0):
        flip_bit(path, -1)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        run("extract", REPO, "files", "out", status=status)
    assert tensors_of(REPO) == served(ARRAYS)


def test_a_buckets_file_that_is_replaced_is_never_mixed(hub, mount):
    publish("buckets/org/repo", weights(2, 1500, 1000))
    tree = mount("hf://buckets/org/repo")
    publish("buckets/org/repo", weights(2, 1500, 1000, seed=1))
    hub.cdn.epoch += 1
    assert_eio((tree / "tensors/layer.1.weight").read_bytes)


def test_a_listing_cannot_lead_elsewhere(hub):
    publish()
    entries = [{"type": "file", "path": path, "size": 1} for path in ["../up", "/root", "a/b", ".", "ok"]]
    hub.fault = lambda request: (200, {}, json.dumps(entries).encode()) if "/tree/" in request.path else None
    assert [file["path"] for file in report("ls", REPO, "--files")["files"]] == ["ok"]


def test_the_caches_shared_blobs_are_not_shown_again():
    Path("cache/blobs/ab").mkdir(parents=True)
    Path("cache/blobs/.huggingface-shared-blobs").touch()
    (snapshot := Path("cache/models--org--repo/snapshots/c1")).mkdir(parents=True)
    Path("cache/models--org--repo/blobs").mkdir()
    (snapshot / "model.safetensors").symlink_to(write_safetensors("cache/blobs/ab/abcd", ARRAYS).absolute())
    run("extract", "cache", ".", "out", "-o", "collection")
    assert os.listdir("out") == ["models--org--repo"] and tensors_of("cache/models--org--repo") == served(ARRAYS)
