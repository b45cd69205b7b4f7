import hashlib
import json
import socket

import pytest
from support.models import weights, write_safetensors, write_sbgli1
from support.system import in_own_system
from support.tool import flip_bit

DIGEST = hashlib.sha256(weights()["layer.0.weight"]).hexdigest()


@pytest.fixture(autouse=True)
def model(root):
    write_safetensors("m", weights())


def test_mount_and_fstab():
    result = in_own_system("""
        mkdir /mnt/a /mnt/b
        mount -t tensormount m /mnt/a -o noatime,cache=off
        sha256sum < /mnt/a/tensors/layer.0.weight
        umount /mnt/a
        echo "$PWD/m /mnt/b tensormount defaults,nofail,_netdev,x-systemd.automount,allow_other 0 0" > /etc/fstab
        env -i /bin/mount -a
        mount -a
        as_nobody sha256sum /mnt/b/tensors/layer.0.weight
        findmnt -rn -o OPTIONS /mnt/b
    """)
    assert result.stdout.count(DIGEST) == 2 and result.stdout.count("ro,nosuid,nodev") == 1


def test_an_ordinary_user_mounts_a_line_marked_user():
    result = in_own_system("""
        install -m 644 m /mnt/m
        as_nobody mkdir /mnt/home/a
        echo "/mnt/m /mnt/home/a tensormount user,noauto 0 0" > /etc/fstab
        as_nobody mount /mnt/home/a
        as_nobody sha256sum /mnt/home/a/tensors/layer.0.weight
        as_nobody umount /mnt/home/a
        sed -i s/,noauto// /etc/fstab
        mount -a
        sha256sum /mnt/home/a/tensors/layer.0.weight
    """)
    assert result.stdout.count(DIGEST) == 2


def test_nofail_forgives_a_missing_source_and_nothing_else():
    result = in_own_system("""
        mkdir /mnt/a
        for line in "/mnt/gone nofail" "/mnt/gone defaults" "/etc/passwd nofail"; do
          echo "${line% *} /mnt/a tensormount ${line#* } 0 0" > /etc/fstab
          mount -a && echo 0 || echo $?
        done
    """)
    assert result.stdout.split() == ["0", "32", "32"]


def test_without_a_home_it_finds_a_cache_folder():
    write_sbgli1("set", weights())
    result = in_own_system("""
        cp -r set /mnt/set
        cached() { "$@" env -i /usr/local/bin/tensormount cache warm /mnt/set | sed -n 1p | cut -d : -f 1; }
        mkdir /mnt/root && mount --bind /mnt/root ~root
        cached
        cached as_nobody
        cached setpriv --reuid 4321 --regid 4321 --clear-groups
        install -d -m 777 -o 4321 /var/tmp/tensormount-4322
        cached setpriv --reuid 4322 --regid 4322 --clear-groups > /dev/null || ls /var/tmp/tensormount-4322
    """)
    assert result.stdout.split() == [
        "/root/.cache/tensormount",
        "/var/tmp/tensormount-65534",
        "/var/tmp/tensormount-4321",
    ]
    assert "it is another user's" in result.stderr


def test_the_helper_uses_mounts_exit_codes():
    result = in_own_system("""
        mkdir /mnt/a
        mount -t tensormount /etc/passwd /mnt/a || echo $?
        mount -t tensormount m /mnt/a -o nonsense || echo $?
        mount -f -t tensormount m /mnt/a && ls /mnt/a
        mount -s -t tensormount m /mnt/a -o nonsense && ls -d /mnt/a/tensors
    """)
    assert result.stdout.split() == ["32", "1", "/mnt/a/tensors"]


def test_an_ordinary_user_mounts_and_unmounts():
    result = in_own_system("""
        install -m 644 m /mnt/m
        as_nobody tensormount /mnt/m /mnt/home/point
        as_nobody sha256sum /mnt/home/point/tensors/layer.0.weight
        as_nobody tensormount unmount /mnt/home/point
        ls /mnt/home
    """)
    assert result.stdout == f"{DIGEST}  /mnt/home/point/tensors/layer.0.weight\n"


def test_without_fuse_it_names_the_fix():
    result = in_own_system("rm /dev/fuse; tensormount m /mnt/a || echo $?; ls /mnt")
    assert result.stdout.split() == ["3", "home"]
    assert result.stderr.count("\n") == 1 and "--device /dev/fuse" in result.stderr and "extract" in result.stderr


def test_the_daemon_logs_to_syslog():
    flip_bit(write_sbgli1("set", weights()) / "shard_0", 0)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind("log")
        in_own_system("ln -s $PWD/log /dev/log; tensormount set /mnt/a; ! cat /mnt/a/tensors/layer.0.weight")
        line = syslog.recv(4096, socket.MSG_DONTWAIT).decode()
    assert line.startswith("<27>") and "tensormount[" in line and "chunk 0 of tensor" in line


def test_the_helper_takes_all_that_mount_passes():
    result = in_own_system("""
        mkdir /mnt/a /mnt/b
        mount.tensormount m /mnt/a -o 'nosymfollow,context="system_u:object_r:container_file_t:s0:c1,c2",cache=off'
        mount.tensormount m /mnt/b -o remount || echo $?
        mount.tensormount m /mnt/a -o rw,remount,noexec,user_id=0,group_id=0
        findmnt -rn -o VFS-OPTIONS /mnt/a
        umount /mnt/a
        unshare --mount --propagation private sleep 600 & other=$!
        until [[ $(readlink /proc/$other/ns/mnt) != $(readlink /proc/$$/ns/mnt) ]]; do sleep 0.01; done
        mount -N $other -t tensormount $PWD/m /mnt/b
        ls /mnt/b
        nsenter -m -t $other sh -c 'ls -d /mnt/b/tensors && umount /mnt/b'
        kill $other
    """)
    assert result.stdout.split() == ["32", "ro,nosuid,nodev,noexec,relatime", "/mnt/b/tensors"]


def test_containers_with_one_process_number_share_a_cache():
    write_sbgli1("set", weights())
    result = in_own_system("""
        tensormount cache warm set > /dev/null
        for point in /mnt/a /mnt/b; do
          unshare --pid --fork tensormount set $point -f &
          until [[ -e $point/index.json ]]; do sleep 0.01; done
          cat $point/tensors/* > /dev/null
        done
        cat /mnt/a/.status.json /mnt/b/.status.json
        umount /mnt/a /mnt/b
        wait
    """)
    for status in map(json.loads, result.stdout.splitlines()):
        assert status["pid"] == 1 and status["cache_hits"] > 0 and status["blocks_decoded"] == 0
    assert result.stderr == ""
