"""A private mount namespace in which the project is installed, leaving the machine as it is."""

import subprocess

from support.tool import BUILD

# A /dev as distributions have it, and overlays that take the installed files.
PREPARE = """
mkdir .system && mount -t tmpfs tmpfs .system
for top in usr etc var; do
  mkdir .system/$top .system/$top.work
  mount -t overlay overlay -o lowerdir=/$top,upperdir=$PWD/.system/$top,workdir=$PWD/.system/$top.work /$top
done
mount -t tmpfs tmpfs /dev
mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/urandom c 1 9
mknod -m 666 /dev/fuse c 10 229
mkdir /dev/pts && mount -t devpts devpts /dev/pts && ln -s pts/ptmx /dev/ptmx
ln -s /proc/self/fd /dev/fd
mount -t tmpfs tmpfs /mnt
mount -t tmpfs tmpfs /run
as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/mnt/home XDG_CACHE_HOME= "$@"; }
install -d -o nobody /mnt/home
trap 'findmnt -rn -t fuse.tensormount -o TARGET | xargs -r umount -l || true' EXIT
"""
INSTALL = f"meson install -C '{BUILD}' --no-rebuild --quiet"


def in_own_system(script, install=INSTALL):
    command = ["unshare", "--mount", "bash", "-euo", "pipefail", "-c", f"{PREPARE}\n{install}\n{script}"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result
