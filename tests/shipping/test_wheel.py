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
from support.tool import PROJECT

pytestmark = pytest.mark.timeout(3600)

# Neither the project nor the libraries that Debian has for it can be what the wheel runs on.
HIDE = f"""
rm /usr/lib/*/lib{{fuse3,isal,lmdb,simdjson,snappy,spdlog,fmt,pugixml,curl,IPSec_MB}}.so*
mount -t tmpfs tmpfs '{PROJECT}'
"""

USE_SMOL = """
import sys, numpy, tensormount, torch
from transformers import AutoConfig, LlamaForCausalLM as Llama
tensormount.pack("smol", "home/smol.tmpack")
assert tensormount.verify("home/smol.tmpack", against="smol")
weights = tensormount.load_file("home/smol.tmpack")
ours = Llama.from_pretrained(None, config=AutoConfig.from_pretrained("smol"), state_dict=weights)
tokens = torch.arange(16)[None]
print(torch.equal(ours(tokens).logits, Llama.from_pretrained("smol")(tokens).logits), tensormount.__file__)
try:
    tensormount.mount("smol").__enter__()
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


def test_an_ordinary_user_without_fuse_packs_and_loads_a_model(root, downloads):
    from support.hub import CHAT_MODEL, download

    Path("use.py").write_text(USE_SMOL)
    prepare = f"cp use.py /mnt; cp -rL {download(CHAT_MODEL)} /mnt/smol; chmod -R a+rX /mnt/smol; rm /dev/fuse"
    same, refusal = installed(downloads, "as_nobody python use.py", prepare).splitlines()
    assert same.startswith("True /mnt/home/venv/") and "FUSE is not available" in refusal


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
