"""Promise 6: output is all or nothing."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.packs import files_of
from support.tool import TOOL, refusal, run, wait_until

COMMANDS = [
    "pack {} {}",
    "pack {} {} --shard-size 3M",
    "convert {} {} --to safetensors",
    "convert {} {} --to sbgli1 --shard-size 3M",
    "convert {} {} --to modelcontainer --compression zstd",
    "extract {} tensors {}",
]


@pytest.fixture(params=COMMANDS)
def command(request, models):
    source = next(source for source in models if source.suffix == ".tmpack")
    return lambda folder: [*request.param.format(source, f"{folder}/result").split(), "-o", "cache=off"]


def test_killed(command, effort):
    Path("whole").mkdir()
    run(*command("whole"))
    generator, whole, attempts, kills = random.Random(4), files_of("whole"), 0, 0
    while kills < effort(2, 30):
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        process = subprocess.Popen([TOOL, *command("out")], stdout=subprocess.DEVNULL)
        wait_until(lambda: os.listdir("out"))
        time.sleep(generator.uniform(0, 0.03))
        process.kill()
        kills += process.wait() == -signal.SIGKILL
        attempts += 1
        assert attempts < 100 + 10 * kills, "the kills keep coming too late"
        if Path("out/result").exists():
            shutil.rmtree("out/.result.partial", ignore_errors=True)
        else:
            run(*command("out"), *(["--force"] if list(Path("out").glob("result.*")) else []))
        assert files_of("out") == whole
    print(f"{kills} kills")


def test_a_full_disk(small_disk, command):
    disk = small_disk("5M")
    message = refusal(*command(disk))
    assert f"{disk}/result" in message and "No space left" in message and os.listdir(disk) == []


def test_a_full_disk_spares_what_force_would_replace(small_disk, models):
    kept = small_disk("5M") / "result"
    kept.write_text("earlier")
    assert "No space left" in refusal("pack", next(iter(models)), kept, "--force")
    assert files_of(kept.parent) == {"result": b"earlier"}
