"""What pip installs from a fresh clone, used by an ordinary user once the clone is gone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.models import weights, write_safetensors
from support.system import in_own_system
from support.tool import PROJECT, run

pytestmark = pytest.mark.timeout(3600)

# Neither the project nor the libraries that Debian has for it can be what the wheel runs on.
HIDE = f"""
rm /usr/lib/*/lib{{fuse3,isal,lmdb,simdjson,snappy,spdlog,fmt,pugixml,curl,IPSec_MB}}.so*
mount -t tmpfs tmpfs '{PROJECT}'
"""

MODELS = {
    "base": "HuggingFaceTB/SmolLM2-135M",
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "translator": "google-t5/t5-small",
    "classifier": "microsoft/resnet-50",
}

# The first argument says whose from_pretrained to use, and the others are sources, three at a time.
USE_MODELS = """
import json, sys, numpy, tensormount, transformers as hf
def load(cls, source):
    return cls.from_pretrained(source) if sys.argv[1] == "plain" else tensormount.from_pretrained(cls, source)
def text(cls, source):
    tokenizer = load(hf.AutoTokenizer, source)
    inputs = tokenizer("translate English to German: The house is", return_tensors="pt")
    return tokenizer.decode(load(cls, source).generate(**inputs, max_new_tokens=8, do_sample=False)[0])
def scores(source):
    image = numpy.random.default_rng(0).integers(0, 255, (64, 64, 3), "u1")
    inputs = load(hf.AutoProcessor, source)(images=image, return_tensors="pt")
    return load(hf.AutoModelForImageClassification, source)(**inputs).logits[0, :9].tolist()
for chat, translator, classifier in zip(*[iter(sys.argv[2:])] * 3):
    texts = [text(hf.AutoModelForCausalLM, chat), text(hf.AutoModelForSeq2SeqLM, translator)]
    print(json.dumps([*texts, scores(classifier)]))
"""

USE_THE_REST = """
import fsspec, tensormount
with fsspec.open("tensormount://files/config.json::home/chat.tmpack") as file:
    print(b"llama" in file.read(), tensormount.__file__)
try:
    tensormount.mount("home/chat.tmpack").__enter__()
except tensormount.Error as error:
    print(error)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["git", "clone", "-q", PROJECT.as_uri(), folder / "clone"], check=True)
    built = subprocess.check_output([folder / "clone/scripts/package", "--wheel"], text=True).strip()
    kept = Path(shutil.copy(built, folder))
    shutil.rmtree(folder / "clone")
    return kept


@pytest.fixture(scope="module")
def downloads(wheel):
    """The wheel and what it depends on, for a user who has none of this user's settings."""
    folder = wheel.parent / "downloads"
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", wheel, "-d", folder], check=True)
    return folder


def installed(downloads, script, prepare=""):
    """With the wheel in a new environment over this Python, whose libraries are bound at /mnt/python."""
    install = f"""
        mkdir /mnt/python; mount --bind {sys.prefix} /mnt/python; cp -r {downloads} /mnt/downloads
        {prepare}
        {HIDE}
        cd /mnt; as_nobody python/bin/python -m venv --system-site-packages home/venv
        as_nobody home/venv/bin/pip install -q --no-index --find-links downloads tensormount
    """
    return in_own_system(f"PATH=/mnt/home/venv/bin:/usr/bin\n{script}", install).stdout


def test_auditwheel_has_tagged_it_for_old_systems_and_every_python(wheel):
    assert "-py3-none-manylinux_2_28_" in wheel.name


def test_an_ordinary_user_without_fuse_loads_models_whose_originals_are_gone(root, downloads, server):
    from support.hub import LOADER_FILES, download

    patterns = [*LOADER_FILES, "preprocessor_config.json", "spiece.model"]
    folders = {role: download(name, patterns, "hub").absolute() for role, name in MODELS.items()}
    run("pack", folders["base"], server.root / "base.tmpack")
    run("pack", folders["chat"], server.root / "chat.tmpack", "--base", server.root / "base.tmpack")
    for role in ("translator", "classifier"):
        run("pack", folders[role], server.root / f"{role}.tmpack")
    Path("models.py").write_text(USE_MODELS)
    Path("rest.py").write_text(USE_THE_REST)
    roles = ["chat", "translator", "classifier"]
    names = " ".join(MODELS[role] for role in roles)
    packs, urls = (" ".join(f"{place}/{role}.tmpack" for role in roles) for place in ("home", server.url))
    script = f"""
        unset TENSORMOUNT_STORE XDG_DATA_HOME XDG_STATE_HOME XDG_CONFIG_HOME XDG_RUNTIME_DIR
        export HF_HUB_CACHE=/mnt/home/hub HF_HUB_OFFLINE=1
        as_nobody python models.py plain {names}
        for role in {" ".join(f"{role}={MODELS[role]}" for role in roles)}; do
          as_nobody tensormount pack "${{role#*=}}" "home/${{role%=*}}.tmpack" >&2
        done
        as_nobody tensormount shrink home/hub --once >&2
        as_nobody tensormount store unmount >&2
        rm /dev/fuse
        test -z "$(find home -name '*.safetensors' -size +1M)"
        as_nobody python models.py ours {packs} {urls} {names}
        as_nobody python rest.py
    """
    prepare = "cp models.py rest.py /mnt; mv hub /mnt/home; chown -R nobody /mnt/home/hub"
    before, *after, chained, refusal = installed(downloads, script, prepare).splitlines()
    assert after == [before] * 3 and "Haus" in before
    assert chained.startswith("True /mnt/home/venv/") and "FUSE is not available" in refusal


def test_it_mounts_and_finds_each_systems_certificates(root, downloads, server):
    write_safetensors(server.root / "m", weights(2))
    read = f"as_nobody tensormount ls https://127.0.0.1:{server.tls_port}/m"
    output = installed(
        downloads,
        f"""
        unset SSL_CERT_FILE CURL_CA_BUNDLE
        as_nobody python -c 'import tensormount, safetensors.numpy
with tensormount.mount("m") as tree:
    print(len(safetensors.numpy.load_file(tree / "views/model/model.safetensors")))'
        {read} || echo refused
        for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
          rm -rf /etc/ssl /etc/pki; install -D -m 644 cert.pem $bundle
          {read} | grep -c weight
        done
        """,
        f"cp {server.root}/m {server.folder}/cert.pem /mnt; mount -t tmpfs tmpfs /var/tmp; export TMPDIR=/var/tmp",
    )
    assert output.split() == ["2", "refused", "2", "2"]


def test_pip_builds_it_from_a_git_url():
    write_safetensors("m", {"w": np.array([7])})
    subprocess.run(["/usr/bin/python3", "-m", "venv", "venv"], check=True)
    # With the flags of CI's own build, whose objects are in ccache.
    flags = [f"--config-settings=setup-args={flag}" for flag in ["-Dwerror=true", "-Db_ndebug=false"]]
    shared = os.environ | {"TMPDIR": os.getcwd(), "CCACHE_BASEDIR": os.getcwd()}
    subprocess.run(["venv/bin/pip", "install", "-q", *flags, f"git+{PROJECT.as_uri()}"], check=True, env=shared)
    subprocess.run(["venv/bin/tensormount", "pack", "m", "m.tmpack"], check=True)
    script = "import tensormount; print(tensormount.open('m.tmpack')['w'][0])"
    assert subprocess.check_output(["venv/bin/python", "-c", script], text=True) == "7\n"
