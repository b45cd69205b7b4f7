"""What a user gets from a fresh clone: the package, and `meson install`. The clone is gone before either is used."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.models import weights, write_sbgli1
from support.system import in_own_system
from support.tool import PROJECT

DIGEST = hashlib.sha256(weights()["layer.0.weight"]).hexdigest()
TENSOR = "tensors/layer.0.weight"

ZSHRC = """
fpath+=(/usr/share/zsh/site-functions); autoload -U compinit; compinit -uD
tensormount() { echo "$@" }
"""

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    clone = folder / "clone"
    subprocess.run(["git", "clone", "-q", PROJECT.as_uri(), clone], check=True)
    package = subprocess.check_output([clone / "scripts/package", "-Dwerror=true"], text=True).strip()
    shutil.copy(package, folder / "tensormount.deb")
    subprocess.run(["meson", "install", "-C", clone / "build-package", "--destdir", folder / "installed"], check=True)
    shutil.rmtree(clone)
    return folder


@pytest.fixture(params=["package", "meson"])
def system(request, root, shipped):
    write_sbgli1("m", weights())
    install = {"package": f"dpkg -i {shipped}/tensormount.deb >&2", "meson": f"cp -a {shipped}/installed/usr /"}
    return lambda script: in_own_system(f"cp -r m /mnt/m; cd /mnt\n{script}", install[request.param]).stdout


def test_root_and_an_ordinary_user_mount_a_model(system):
    output = system(f"""
        mkdir a; mount -t tensormount m a; sha256sum a/{TENSOR}; umount a
        as_nobody tensormount m home/b; as_nobody sha256sum home/b/{TENSOR}; as_nobody tensormount unmount home/b
        ls home/.cache/tensormount
    """)
    assert output.count(DIGEST) == 2 and ".mdb" in output


def test_man_pages_cover_every_command_and_option(system):
    page = system("man --warnings tensormount mount.tensormount 2>&1")
    manual = (PROJECT / "docs/commands.md").read_text()
    for word in [*re.findall(r"^\| `([a-z_]+|--[a-z-]+)", manual, re.MULTILINE), "--shard-size", "fstab"]:
        assert word in page
    assert "troff" not in page


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("conv", "convert"),
        ("cache w", "warm"),
        ("convert a b --to sb", "sbgli1"),
        ("unmount --la", "--lazy"),
        ("ls m -o verify=off,allow", "allow_other"),
        ("ls m -o dequ", "dequantize"),
    ],
)
def test_shells_complete(system, line, expected):
    # Bash splits words at an equals sign, and fish completes only the first option of a list.
    bash, fish = line.replace("verify=off", "collection"), line.replace("verify=off,", "")
    Path("m/zshrc").write_text(ZSHRC)
    output = system(f"""
        source /usr/share/bash-completion/completions/tensormount.bash
        COMP_WORDS=(tensormount {bash}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _tensormount; echo "${{COMPREPLY[@]}}"
        HOME=/mnt fish -c 'complete -C "tensormount {fish}"' | cut -f 1
        zsh -fc 'zmodload zsh/zpty; zpty shell zsh -f; zpty -w shell ". m/zshrc"
          zpty -w shell "tensormount {line}\t :\\$((6 * 7))"; zpty -r shell shown "*:42*"; echo ${{${{(f)shown}}[-1]}}'
    """)
    assert [expected in answer for answer in output.splitlines()] == [True] * 3, output


def test_the_package_depends_on_what_it_loads_and_leaves_nothing_behind(root, shipped):
    output = in_own_system(
        """
        dpkg-query -W -f '${Depends}\n' tensormount
        for library in $(objdump -p /usr/bin/tensormount | awk '/NEEDED/ { print $2 }'); do
          dpkg -S "*/$(uname -m)-linux-gnu/$library" | cut -d : -f 1 | sort -u |
            xargs dpkg-query -W -f '${Package} ${Provides}\n'
        done
        dpkg --purge tensormount >&2
        find ./.system/usr -name '*tensormount*' ! -type c
        """,
        f"dpkg -i {shipped}/tensormount.deb >&2",
    ).stdout
    depends, *owners = output.splitlines()
    needed = {part.split()[0] for part in depends.split(",")}
    assert len(owners) > 8 and all(needed & set(names.split()) for names in [*owners, "fuse3", "libcurl4"])
