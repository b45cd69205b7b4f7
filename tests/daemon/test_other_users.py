"""With allow_other, a mount lets in nobody whom its source keeps out."""

import grp
import os

import pytest
from support.models import weights, write_sharded
from support.system import in_own_system

NOGROUP = grp.getgrnam("nogroup").gr_gid
TENSOR = "tensors/layer.0.weight"


@pytest.fixture(autouse=True)
def model(root):
    (write_sharded("models/m", weights()) / "config.json").write_text("{}")


def readable(arrange, options="", path=TENSOR, source="models/m", groups="--regid nogroup --clear-groups"):
    result = in_own_system(f"""
        {arrange}
        tensormount {source} /mnt/a -o allow_other,{options}
        cat /mnt/a/{path} > /dev/null
        setpriv --reuid nobody {groups} cat /mnt/a/{path} > /dev/null && echo yes || echo no
    """)
    assert result.stdout == "yes\n" or "Permission denied" in result.stderr
    return result.stdout == "yes\n"


@pytest.mark.parametrize(
    ("arrange", "options", "expected"),
    [
        ("", "", True),
        ("", "umask=077", False),
        ("chmod 600 models/m/*", "", False),
        ("chmod 600 models/m/*", "umask=022", True),
        ("chmod 600 models/m/*-00002-*", "", False),
        ("chmod 640 models/m/*", f"gid={NOGROUP}", True),
        ("chmod 604 models/m/*; chgrp nogroup models/m/*", "", False),
    ],
)
def test_modes_follow_the_most_private_file(arrange, options, expected):
    assert readable(arrange, options) == expected


@pytest.mark.parametrize(("group", "expected"), [(os.getgid(), True), (12345, False)])
def test_one_groups_rights_do_not_pass_to_another(group, expected):
    arrange = f"chmod 640 models/m/*; chgrp {group} models/m/*"
    assert readable(arrange, groups=f"--regid {os.getgid()} --clear-groups") == expected


def test_a_private_file_beside_the_weights_stays_private():
    assert readable("", path="views/model/config.json")
    assert not readable("chmod 600 models/m/config.json", path="views/model/config.json")


def test_a_private_shard_stays_private_in_a_collection():
    where = {"options": "collection", "source": "models", "path": f"m/model.safetensors.index.json/{TENSOR}"}
    assert readable("", **where)
    assert not readable("chmod 600 models/m/*-00002-*", **where)


def test_a_private_shard_of_a_pack_stays_private():
    assert readable("tensormount pack models/m p --shard-size 40K > /dev/null", source="p")
    assert not readable("chmod 600 p.001", source="p")


def test_a_pack_is_served_to_a_container():
    """As a container engine does it: a read-only bind mount in another namespace, read by another user."""
    result = in_own_system("""
        tensormount pack models/m p > /dev/null
        tensormount p /mnt/a -o allow_other
        mkdir /mnt/model
        unshare --mount sh -ec 'mount --bind -o ro /mnt/a/files /mnt/model; umount /mnt/a
          setpriv --reuid 4321 --regid 4321 --clear-groups cat /mnt/model/config.json'
        tensormount unmount /mnt/a
    """)
    assert result.stdout == "{}"


@pytest.mark.parametrize(("mode", "expected"), [(711, True), (700, False)])
def test_a_link_does_not_lead_past_a_private_folder(mode, expected):
    arrange = f"mkdir -m {mode} models/m/notes; echo x > models/m/notes/f; ln -s notes/f models/m/link"
    assert readable(arrange, path="files/link") == expected
