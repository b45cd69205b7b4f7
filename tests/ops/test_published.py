"""`verify` against the hashes that downloaders leave beside a file."""

import hashlib
import os
import subprocess
import time
from pathlib import Path

import pytest
from support.models import weights, write_sharded
from support.stores import COMMIT, add_to_hub_cache, make_links, model, save, sha256_of
from support.tool import flip_bit, report, run


def note_download(folder, name, etag):
    metadata = Path(folder, ".cache/huggingface/download", f"{name}.metadata")
    metadata.parent.mkdir(parents=True, exist_ok=True)
    metadata.write_text(f"{COMMIT}\n{etag}\n{time.time()}\n")


def in_local_dir():
    path = save("local/sub/model.safetensors", weights())
    note_download("local", "sub/model.safetensors", sha256_of(path))
    return path


def in_git():
    path = save("local/model.safetensors", weights())
    note_download("local", path.name, subprocess.check_output(["git", "hash-object", path], text=True).strip())
    return path


def in_ollama():
    path = save("blobs/new", weights())
    return path.rename(f"blobs/sha256-{sha256_of(path)}")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: add_to_hub_cache("hub", "a", weights()), "SHA-256 in its blob's name in the Hub cache"),
        (lambda: add_to_hub_cache("hub", "a", weights(), True), "SHA-256 in its blob's name in the Hub cache"),
        (in_local_dir, "download/sub/model.safetensors.metadata"),
        (in_git, "Git SHA-1 in /"),
        (in_ollama, "SHA-256 in its blob's name in Ollama's store"),
    ],
)
def test_it_is_checked_and_named(make, words):
    path = make()
    for source in [path, "."]:
        output = run("verify", source).stdout
        assert "passed every check" in output and words in output
    status = path.stat()
    flip_bit(path, -1)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    for source in [path, "."]:
        result = report("verify", source, status=1)
        assert words in result["damage"][0]["message"] and not result["published_hashes"][0]["matches"]


def test_a_name_or_note_that_is_no_hash_of_it_is_not_used():
    shared = add_to_hub_cache("hub", "a", weights(), is_shared=True).resolve()
    flip_bit(edited := in_local_dir(), -1)
    os.utime(edited, (0, time.time() + 5))
    note_download("other", "model.safetensors", 'W/"etag"')
    digits = hashlib.sha256(b"").hexdigest()
    others = [save(name, weights()) for name in ["other/model.safetensors", f"blobs/{digits}", f"mnt/{digits}/m"]]
    for path in [shared, edited, *others]:
        assert "only the structure was checked" in run("verify", path).stdout


def test_only_the_shards_that_have_one_count_as_checked():
    first = min(write_sharded("set", weights()).glob("*.safetensors"))
    note_download("set", first.name, sha256_of(first))
    assert report("verify", "set")["unchecked_tensors"] == 4


def test_a_link_into_the_store_has_one(store):
    make_links(store, path := save("a.safetensors", model()))
    assert "SHA-256 in its link into the store" in run("verify", path).stdout
