import os
import random
import time
from functools import partial
from statistics import median

from support.readers import check_mapped, check_read, repeatedly
from support.tool import IS_SANITIZED, anonymous_memory, wait_until


def test_64_threads_with_flat_memory_and_descriptors(mount, models, effort):
    tree = mount(next(iter(models)).parent, "collection,memory=32M,cache_size=32M", foreground=True)
    pid, files = tree.status()["pid"], []
    for source, expected in models.items():
        model = tree / source.name / ("manifest.bin" if source.is_dir() else "")
        files += [(model / "tensors" / name, content) for name, content in expected.items()]
    for path, content in files:
        check_read(path, content)
    wait_until(lambda: tree.status()["cache_bytes"] > 0)

    def read_somewhere(check, generator):
        path, content = generator.choice(files)
        check(path, content, generator.randrange(len(content)), 1 << generator.randrange(22))

    def descriptors():
        return len(os.listdir(f"/proc/{pid}/fd"))

    tasks = [partial(read_somewhere, [check_read, check_mapped][seed % 2], random.Random(seed)) for seed in range(64)]
    at_first, memory, end = descriptors(), [], time.monotonic() + effort(3, 600)
    with repeatedly(tasks) as reads:
        while time.monotonic() < end or len(memory) < 4:
            time.sleep(0.1)
            memory.append(anonymous_memory(pid) >> 20)
    wait_until(lambda: descriptors() <= at_first)
    assert tree.status()["errors"] == 0 and tree.log.read_text() == ""
    quarter = len(memory) // 4
    early, late = median(memory[quarter : 2 * quarter]), median(memory[-quarter:])
    print(f"{sum(reads)} reads; {early} MiB early, {late} late, {max(memory)} at most; {at_first} descriptors")
    if not IS_SANITIZED:
        assert max(memory) < 32 + 128 and late < early + effort(64, 8)
