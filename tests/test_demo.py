import subprocess

from support.tool import PROJECT, is_mounted


def test_the_demo_mounts_a_sample_and_says_how_to_unmount(fuse):
    output = subprocess.check_output([PROJECT / "scripts/demo"], text=True)
    was_mounted = is_mounted(PROJECT / "build/demo/mnt")
    subprocess.run(output.splitlines()[-1], shell=True, check=True)
    assert was_mounted and not is_mounted(PROJECT / "build/demo/mnt")
    assert "tensors/embedding.weight\tF32\t1000x128" in output and "model.shard2-of-" in output
