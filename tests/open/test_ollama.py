import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from support.hub import write_ollama
from support.models import served, weights, write_safetensors
from support.tool import cat, flip_bit, refusal, report, run, tensors_of

ARRAYS = weights(2)
LIBRARY = "registry.ollama.ai/library"


@pytest.fixture
def gguf(monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", "store")
    run("convert", write_safetensors("m", ARRAYS), "m.gguf")
    return Path("m.gguf").read_bytes()


def test_a_model_by_its_name(gguf, mount):
    layers = [
        ("model", gguf),
        ("template", b"{{ .Prompt }}"),
        ("params", b'{"stop":["x"]}'),
        ("projector", gguf + b"\0"),
    ]
    blobs = write_ollama("store", f"{LIBRARY}/tiny/latest", [*layers, ("license", b"1"), ("license", b"2")])
    run("pack", "ollama://tiny", "p.tmpack")
    for source in ["ollama://tiny", "ollama://Tiny:latest", f"ollama://{LIBRARY}/tiny", "p.tmpack"]:
        tree = mount(source)
        assert tree.tensors() == served(ARRAYS) and (tree / "views/gguf/model.gguf").read_bytes() == gguf
        values = [(tree / f"metadata/ollama.{key}").read_bytes() for key in ("template", "params", "license.2")]
        assert values == [b"{{ .Prompt }}", b'{"stop":["x"]}', b"2"]
        assert (tree / "files/projector.gguf").read_bytes() == gguf + b"\0"
    assert "it has tiny:latest" in refusal("ls", "ollama://tiny:8b")
    assert report("verify", "ollama://tiny")["unchecked_tensors"] == 0
    flip_bit(blobs[1], 0)
    assert blobs[1].name in run("verify", "ollama://tiny", status=1).stderr
    for command in (["pack", "ollama://tiny", "out"], ["extract", "ollama://tiny", "files", "out"]):
        assert blobs[1].name in run(*command, status=1).stderr and not Path("out").exists()
    blobs[0].unlink()
    assert blobs[0].name in refusal("ls", "ollama://tiny")


def test_an_import_of_safetensors(gguf):
    layers = [
        ("tensor", write_safetensors("one", {name: one}).read_bytes(), f"a/{name}") for name, one in ARRAYS.items()
    ]
    write_ollama("store", "hf.co/org/repo/Q4", [*layers, ("json", b"{}", "config.json")])
    assert tensors_of("ollama://hf.co/org/repo:Q4") == served(ARRAYS)
    assert cat("ollama://hf.co/org/repo:Q4", "views/model/config.json") == b"{}"


@pytest.mark.parametrize("source", ["./store", "ollama://"])
def test_the_store_shows_names(gguf, mount, source):
    write_ollama("store", f"{LIBRARY}/tiny/1b", [("model", gguf)])
    write_ollama("store", "registry.ollama.ai/me/mine/latest", [("model", gguf)])
    write_ollama("store", f"{LIBRARY}/cloud/latest", [])
    tree = mount(source, "collection")
    assert sorted(os.listdir(tree.point)) == ["cloud:latest", "me", "tiny:1b"]
    assert (
        (tree / "tiny:1b/files/model.gguf").read_bytes()
        == (tree / "me/mine:latest/files/model.gguf").read_bytes()
        == gguf
    )
    assert "no weights" in (tree / "cloud:latest/ERROR.txt").read_text()


def test_a_digest_is_no_path(gguf):
    write_ollama("store", f"{LIBRARY}/tiny/latest", [("model", gguf)])
    manifest = Path(f"store/manifests/{LIBRARY}/tiny/latest")
    manifest.write_text(manifest.read_text().replace("sha256:", "sha256:/../../../"))
    assert "no valid digest" in refusal("ls", "ollama://tiny")


def add_blob(content):
    path = Path("store/blobs", f"sha256-{hashlib.sha256(content).hexdigest()}")
    path.write_bytes(content)
    return path


def manifest_of(layers):
    """Stores the layers."""
    write_ollama("store", "new/a/b/c", layers)
    manifest = json.loads(Path("store/manifests/new/a/b/c").read_text())
    shutil.rmtree("store/manifests/new")
    return manifest


def link_in_new_store(name, manifest):
    link = Path("store/manifests-v2/ollama.com/library", name)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(add_blob(json.dumps(manifest).encode()), link.parent))
    return link


def test_the_new_store_is_read_and_preferred(gguf, mount):
    link_in_new_store("tiny/latest", manifest_of([("model", gguf)]))
    os.rmdir("store/manifests")
    for name in ["tiny", "library/tiny", "ollama.com/library/tiny:latest", f"{LIBRARY}/tiny"]:
        assert tensors_of(f"ollama://{name}") == served(ARRAYS)
    write_ollama("store", f"{LIBRARY}/tiny/latest", [("model", b"stale")])
    write_ollama("store", f"{LIBRARY}/old/latest", [("model", gguf)])
    link_in_new_store("lost/latest", {}).resolve().unlink()
    assert "lost" in refusal("ls", "ollama://lost")
    tree = mount("ollama://", "collection")
    for name in ["tiny:latest", "old:latest"]:
        assert (tree / name / "files/model.gguf").read_bytes() == gguf


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_list_of_manifests_gives_the_variant_that_is_here(gguf, is_inline):
    def entry(runner, layers):
        manifest = manifest_of(layers)
        digest = add_blob(json.dumps(manifest).encode()).name.replace("-", ":")
        return {"runner": runner} | (manifest if is_inline else {"digest": digest})

    other = weights(1, seed=5)
    variants = [
        {"runner": "llamacpp", "digest": "sha256:" + "0" * 64},
        entry("mlx", [("tensor", write_safetensors("t", other).read_bytes(), "t")]),
        entry("ggml", [("model", gguf)]),
    ]
    link_in_new_store("tiny/latest", {"schemaVersion": 2, "manifests": variants})
    run("verify", "ollama://tiny")
    run("pack", "ollama://tiny", "p.tmpack")
    assert tensors_of("ollama://tiny") == tensors_of("p.tmpack") == served(ARRAYS)
    add_blob(gguf).unlink()
    assert tensors_of("ollama://tiny") == served(other)
    link_in_new_store("tiny/unpulled", {"manifests": variants[:1]})
    assert "none of the manifests that it lists is here" in refusal("ls", "ollama://tiny:unpulled")
