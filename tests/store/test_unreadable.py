"""A sector that the disk cannot read is damage like any other."""

from pathlib import Path

from support.interference import run_failing
from support.packs import tuned
from support.stores import model, pack_of, read_afresh, save
from support.tool import run


def test_an_unreadable_record_does_not_block_a_sound_pack(store):
    content = save("a/model.safetensors", model()).read_bytes()
    run("shrink", "a")
    [record] = (store / "record").glob("*.json")
    result = run_failing("pread64", "EIO", record, "restore", "a")
    assert result.returncode == 0, result.stderr
    assert not Path("a/model.safetensors").is_symlink() and Path("a/model.safetensors").read_bytes() == content


def test_shrink_goes_on_without_a_base_that_cannot_be_read(store):
    base = save("a/model.safetensors", model())
    run("shrink", "a")
    content = save("b/model.safetensors", tuned(model())).read_bytes()
    outcomes = set()
    for first in range(1, 40):
        save("b/model.safetensors", tuned(model()))
        result = run_failing("pread64", "EIO", pack_of(store, base), "shrink", "b", "-o", "threads=1", when=f"{first}+")
        assert result.returncode == 0 and read_afresh("b/model.safetensors") == content, result.stderr
        outcomes.add("without its relatives" in result.stderr)
        run("restore", "b")
        run("store", "prune", "--yes")
        if True in outcomes:
            break
    assert True in outcomes
