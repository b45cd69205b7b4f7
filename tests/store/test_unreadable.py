"""A sector that the disk cannot read is damage like any other."""

from support.interference import run_failing
from support.packs import tuned
from support.stores import model, pack_of, read_afresh, save
from support.tool import run


def test_shrink_goes_on_without_a_base_that_cannot_be_read(store):
    base = save("a/model.safetensors", model())
    run("shrink", "a")
    pack = pack_of(store, base)
    content = save("a/tuned", tuned(model())).read_bytes()
    outcomes = set()
    for first in range(1, 100):
        result = run_failing("pread64", "EIO", pack, "shrink", "a", "-o", "threads=1", when=f"{first}+")
        assert result.returncode == 0 and read_afresh("a/tuned") == content, result.stderr
        outcomes.add("without its bases" in result.stderr)
        run("restore", "a/tuned")
        run("store", "prune", "--yes")
        if True in outcomes:
            break
    assert True in outcomes
