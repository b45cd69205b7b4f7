"""Promises 6 and 8: whichever system call fails or is the last, output is old or new, and a second try ends well."""

import os
import re
import shutil
import signal
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from support.damage import shards_of, zero
from support.models import weights, write_safetensors
from support.packs import files_of
from support.syscalls import FAIL, KILL, calls_of, changes_the_disk, run_with_fault, traced
from support.tool import cat, flip_bit, run

# The command, and what else the one that made the old output was given.
COMMANDS = {
    "pack": ("pack {} out/result", "--shard-size 24K"),
    "pack in shards": ("pack {} out/result --shard-size 40K", "--shard-size 24K"),
    "convert": ("convert {} out/result --to modelcontainer --compression zstd", ""),
    "convert to shards": ("convert {} out/result --to safetensors --shard-size 40K", "--shard-size 40K"),
    "convert to one shard": ("convert {} out/result --to safetensors --shard-size 1M", "--shard-size 40K"),
    "convert to fewer shards": ("convert {} out/result --to sbgli1 --shard-size 40K", "--shard-size 24K"),
    "extract a file": ("extract {} tensors/layer.0.weight out/result", ""),
    "extract a folder": ("extract {} tensors out/result", ""),
}
VARIANTS = ["convert to one shard", "convert to fewer shards"]  # Only for the long run.
NO_EXCHANGE, NO_LINKS = "renameat2:error=EINVAL", "link,linkat:error=EPERM"
STAGING = ".result.partial"


class Job:
    """A command, with what the folder `out` holds before and after it."""

    def __init__(self, name, replaces, lacking=None):
        for seed, model in enumerate(["old", "new"]):
            Path(model).mkdir()
            write_safetensors(f"{model}/model.safetensors", weights(3, 70, 64, seed))
        command, old_options = COMMANDS[name]
        self.is_pack, self.replaces, self.always = name.startswith("pack"), replaces, [lacking] if lacking else []
        # With one thread, calls have the same numbers in every run.
        self.arguments = [*command.format("new").split(), "-o", "threads=1", *(["--force"] if replaces else [])]
        Path("out").mkdir()
        Path("out/result.notes").write_text("beside it")
        run(*command.format("new").split())
        self.new = files_of("out")
        shutil.rmtree("out")
        Path("out").mkdir()
        Path("out/result.notes").write_text("beside it")
        if replaces:
            run(*command.format("old").partition(" --shard-size")[0].split(), *old_options.split())
        self.others = {"result.notes": b"beside it"}
        if Path("out/result").is_dir():
            self.others |= {"result/logs": False, "result/logs/run.txt": b"inside it"}
            Path("out/result/logs").mkdir()
            Path("out/result/logs/run.txt").write_text("inside it")
        self.new |= self.others
        self.old = files_of("out")
        shutil.copytree("out", "start")

    def reset(self):
        shutil.rmtree("out")
        shutil.copytree("start", "out")

    def verdict(self, state):
        shown = {path: data for path, data in state.items() if STAGING not in path}
        assert self.others.items() <= shown.items(), "another's file is gone"
        if shown in (self.old, self.new):
            return "old" if shown == self.old else "new"
        if self.is_pack:  # Its shards may have interim names, so only a reader can tell.
            if "result" not in shown:
                assert not self.replaces, "the old pack is gone"
                return "old"
            age = "old" if shown["result"] == self.old.get("result") else "new"
            run("verify", "out/result", "--against", age)
            return age
        assert self.always, f"neither old nor new: {sorted(shown)}"
        assert shown.items() <= self.old.items() or shown.items() <= self.new.items(), "old and new are mixed"
        assert set(self.old.values()) <= set(state.values()), "an old file is gone before the new ones are there"
        assert "run it again" in run("ls", "out/result", status=3).stderr
        return "refused"

    def finish(self, verdict):
        force = ["--force"] if verdict == "new" and not self.replaces else []
        if self.always:
            result, _ = traced([*self.arguments, *force], "execve", self.always)
            assert result.returncode == 0, result.stderr
        else:
            run(*self.arguments, *force)

    def try_each(self, fault, choose):
        """Gives each chosen call its turn at the fault, and returns the verdicts that were met."""
        lacked = [name for injection in self.always for name in injection.partition(":")[0].split(",")]
        calls = choose([call for call in calls_of(self.arguments, self.always) if call.name not in lacked])
        assert files_of("out") == self.new
        verdicts, wrong = {}, []
        for call in calls:
            self.reset()
            result = run_with_fault(self.arguments, call, fault, self.always)
            state = files_of("out")
            # A journal's times differ from run to run.
            key = frozenset((path, path.endswith("/journal") and bool(data) or data) for path, data in state.items())
            try:
                if key not in verdicts:
                    verdict = self.verdict(state)
                    self.finish(verdict)
                    assert files_of("out") == self.new
                    verdicts[key] = verdict
                if fault == KILL:
                    assert result.returncode == -signal.SIGKILL
                elif result.returncode == 0:
                    assert verdicts[key] == "new", "exit 0"
                else:
                    assert result.returncode in (1, 2, 3) and result.stderr, (
                        f"exit {result.returncode}: {result.stderr}"
                    )
            except AssertionError as failure:
                wrong.append(f"{call.name} {call.number}, {call.line}: {failure}")
        print(f"{len(calls)} fault points")
        assert not wrong, "\n".join(wrong)
        return set(verdicts.values())


PACK = "out/result.tmpack"


def damage_each_shard():
    for shard in shards_of(PACK):
        flip_bit(shard, 30)
    zero(PACK, 10_000, 100)


FEW_SHARDS, MANY_SHARDS = "--parity 5 --shard-size 40K", "--parity 50 --shard-size 24K"
# What the old pack was made with, what then befell it, and the command.
REWRITES = {
    "repair": ("--parity 5", damage_each_shard, "repair {0}"),
    "repair shards": (FEW_SHARDS, damage_each_shard, "repair {0}"),
    "repair the last shard": (FEW_SHARDS, lambda: os.truncate(shards_of(PACK)[-1], 0), "repair {0}"),
    "pack in place": (MANY_SHARDS, lambda: os.unlink(PACK), "pack {0} {0} --force --parity 5"),
    "pack in place in shards": (FEW_SHARDS, damage_each_shard, "pack {0} {0} --force --shard-size 40K"),
}
VARIANT_REWRITES = ["repair the last shard", "pack in place"]  # Only for the long run.


class Rewrite(Job):
    """The pack is the command's source as well, and the only copy."""

    def __init__(self, name):
        old_options, harm, command = REWRITES[name]
        self.model = write_safetensors("model", weights(3, 70, 64)).read_bytes()
        self.arguments, self.replaces, self.always = [*command.format(PACK).split(), "-o", "threads=1"], True, []
        Path("out").mkdir()
        Path("out/result.notes").write_text("beside it")
        run("pack", "model", PACK, *old_options.split())
        harm()
        shutil.copytree("out", "start")
        run(*self.arguments)
        self.new = files_of("out")
        self.reset()

    def verdict(self, state):
        assert state["result.notes"] == b"beside it", "another's file is gone"
        assert cat(PACK, "files/model", "-o", "cache=off") == self.model
        return "new" if run("verify", PACK, status=None).returncode == 0 else "old"


@pytest.fixture(autouse=True)
def in_memory(own_folder_and_cache, monkeypatch):
    """On a disk, thousands of syncs would take most of the time."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        monkeypatch.chdir(folder)
        yield


def renames(calls):
    return [call for call in calls if call.name.startswith(("rename", "link")) and " = -1 " not in call.line]


def worth_a_kill(calls):
    """A sync changes nothing that can be seen, and one write to a staged file or removal of one is like the next."""
    return [call for call in calls if changes_the_disk(call) and not re.match("fsync|p?write|unlinkat", call.name)]


def worth_a_failure(calls):
    """Each rename, and the first and last of each other way to change the disk."""
    changes = [call for call in calls if changes_the_disk(call)]
    ends = [*{call.name: call for call in changes}.values(), *{call.name: call for call in changes[::-1]}.values()]
    return [call for call in changes if call in ends or call in renames(changes)]


def worth_a_long_run(calls):
    """Every call, except among thousands of reads. Rebuilding a lost shard from parity makes over 5,000 each of pread
    and fstat, and trying them all would take hours. So 200 of each are tried, evenly spaced."""
    counts = Counter(call.name for call in calls)
    return [
        call
        for call in calls
        if changes_the_disk(call) or counts[call.name] < 2000 or call.number % (counts[call.name] // 200) == 0
    ]


@pytest.fixture
def chosen(effort):
    return lambda fault: effort(worth_a_kill if fault == KILL else worth_a_failure, worth_a_long_run)


def pytest_generate_tests(metafunc):
    is_long = metafunc.config.getoption("soak")
    if metafunc.function is test_a_fault_at_each_call:
        metafunc.parametrize("name", [name for name in COMMANDS if is_long or name not in VARIANTS])
    if metafunc.function is test_a_fault_at_each_call_of_a_rewrite:
        metafunc.parametrize("name", [name for name in REWRITES if is_long or name not in VARIANT_REWRITES])


@pytest.mark.parametrize("fault", [FAIL, KILL])
@pytest.mark.parametrize("replaces", [False, True], ids=["fresh", "force"])
def test_a_fault_at_each_call(name, replaces, fault, chosen):
    assert Job(name, replaces).try_each(fault, chosen(fault)) == {"old", "new"}


@pytest.mark.parametrize("fault", [FAIL, KILL])
def test_a_fault_at_each_call_of_a_rewrite(name, fault, chosen):
    assert Rewrite(name).try_each(fault, chosen(fault)) == {"old", "new"}


@pytest.mark.parametrize("fault", [FAIL, KILL])
@pytest.mark.parametrize("name, lacking", [("convert to shards", NO_EXCHANGE), ("extract a folder", NO_LINKS)])
def test_a_fault_at_each_call_where_folders_cannot_be_swapped(name, lacking, fault, chosen):
    verdicts = Job(name, True, lacking).try_each(fault, chosen(fault))
    # A failure is undone on the spot.
    assert verdicts == ({"old", "new", "refused"} if fault == KILL else {"old", "new"})


@pytest.mark.parametrize("name", ["pack in shards", "convert", "convert to shards", "extract a folder"])
def test_a_write_that_fails_only_at_close(name):
    """As over NFS, and with quotas."""
    job = Job(name, True)
    calls = calls_of(job.arguments)
    closes = [
        next(later for later in calls[at:] if later.line.startswith(f"close({call.line.rpartition(' = ')[2]})"))
        for at, call in enumerate(calls)
        if re.search(r"unfinished.*O_CREAT", call.line) and "journal" not in call.line
    ]
    assert closes
    for call in closes:
        job.reset()
        result = run_with_fault(job.arguments, call, "error=EDQUOT")
        assert result.returncode == 3 and "quota" in result.stderr and files_of("out") == job.old


def test_a_second_kill_while_the_first_is_being_undone():
    job = Job("convert to shards", True, NO_EXCHANGE)
    last_rename = renames(calls_of(job.arguments, job.always))[-1]

    def kill_halfway():
        Job.reset(job)
        run_with_fault(job.arguments, last_rename, KILL, job.always)

    job.reset = kill_halfway
    job.reset()
    assert job.try_each(KILL, renames) == {"old", "refused"}


def test_a_killed_replacement_is_not_finished_without_force():
    job = Job("convert to shards", True, NO_EXCHANGE)
    last_rename = renames(calls_of(job.arguments, job.always))[-1]
    job.reset()
    run_with_fault(job.arguments, last_rename, KILL, job.always)
    assert "--force" in run(*job.arguments[:-1], status=3).stderr
    assert files_of("out") == job.old


def test_a_replaced_folder_keeps_its_identity():
    """A shell may be in it, and it may have attributes of its own."""
    job = Job("convert to shards", True)
    os.chmod("out/result", 0o2750)
    paths = ["out/result", "out/result/logs", "out/result/logs/run.txt"]
    before = [os.stat(path)[:4] for path in paths]
    run(*job.arguments)
    assert [os.stat(path)[:4] for path in paths] == before and files_of("out") == job.new
