"""Promise 8, at every system call that writes."""

import os
import re
import shutil
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest
from support.stores import hashes_of, kept, model, save, sha256_of, state_of, write_run
from support.syscalls import FAIL, FULL, KILL, Call, calls_of, changes_the_disk, run_with_fault
from support.tool import run

NO_EXCHANGE = ["renameat2:error=EINVAL"]
Scene = namedtuple("Scene", "arguments reset original")


def prepare(command, store):
    """Two relatives, one of them under two names, and for `prune` the two files that they rest on."""
    paths = write_run("m", 4 if command == "prune" else 2)
    os.link(paths[-1], "m/twice")
    run("store", "mount")
    original = state_of("m")
    if command != "shrink":
        run("shrink", "m")
    if command == "prune":
        for path in paths[:2]:
            path.unlink()
    parts = [Path("m"), store / "packs", store / "record"]
    Path("saved").mkdir()
    subprocess.run(["cp", "-a", *parts, "saved"], check=True)

    def reset():
        for part in parts:
            shutil.rmtree(part)
            subprocess.run(["cp", "-a", Path("saved") / part.name, part], check=True)

    arguments = ["store", "prune", "--yes"] if command == "prune" else [command, "m"]
    return Scene([*arguments, "-o", "threads=1"], reset, original)


def assert_finished(command, store, scene, contents):
    assert hashes_of("m") == contents, "all is there, and nothing else"
    assert all(os.path.islink(path) == (command != "restore") for path in contents)
    stored = {path.stem for part in ["packs", "record"] for path in (store / part).rglob("*") if path.is_file()}
    assert stored == set(contents.values())
    if command == "restore":
        stamps = state_of("m")[1]
        assert all(stamps[path][0] == scene.original[1][path][0] for path in contents)


@pytest.mark.parametrize("always", [[], NO_EXCHANGE], ids=["exchange", "rename"])
@pytest.mark.parametrize("command", ["shrink", "restore", "prune"])
def test_a_fault_at_any_write_loses_nothing_and_a_second_run_finishes(store, effort, command, always):
    scene = prepare(command, store)
    contents = hashes_of("m")
    calls = [call for call in calls_of(scene.arguments, always) if changes_the_disk(call)]
    assert len(calls) > 15
    if always:
        calls = effort([call for call in calls if call.name == "rename"], calls)
    print(len(calls), "calls")
    for number, call in enumerate(calls):
        faults = [KILL, FULL, FAIL]
        for fault in effort([faults[number % 3]], faults):
            scene.reset()
            result = run_with_fault(scene.arguments, call, fault, always)
            assert result.returncode in ([-9] if fault == KILL else [0, 3]), (call, fault, result.stderr)
            assert {path: sha256_of(path) for path in contents} == contents, (call, fault)
            if "sync" in call.name or "rename" in call.name:
                assert result.returncode != 0, (call, fault)
            if result.returncode != 0:
                run(*scene.arguments)
            assert_finished(command, store, scene, contents)


def steps_of(arguments):
    """The syncs, renames and deletions, with short names."""
    steps = []
    for call in calls_of(arguments):
        line = call.line.replace(os.getcwd() + "/", "")
        if (
            re.match("fsync|rename|unlink\\(", line)
            and line.endswith("= 0")
            or "O_DIRECT|" in line
            or "O_DIRECT)" in line
        ):
            paths = [one or other for one, other in re.findall(r'"([^"]*)"|\d<([^>]*)>', line.partition(" = ")[0])]
            name = {"renameat2": "exchange", "openat": "read"}.get(call.name, call.name)
            steps.append(
                re.sub(r"-[0-9a-f]{16}\.", ".", re.sub("([0-9a-f]{4})[0-9a-f]{60}", r"\1", " ".join([name, *paths])))
            )
    return steps


def assert_in_order(steps, expected):
    remaining = iter(steps)
    for step in expected:
        assert step in remaining, (step, steps)


def test_shrink_syncs_each_thing_before_what_relies_on_it(store):
    short = sha256_of(save("m/a", model()))[:4]
    run("store", "mount")
    expected = [
        "fsync store/packs/.incoming.partial/unfinished",
        "fsync store/record/.unfinished",
        f"rename store/record/.unfinished store/record/{short}.json",
        "fsync store/record",
        f"rename store/packs/.incoming.partial/unfinished store/packs/{short}.tmpack",
        "fsync store/packs",
        "fsync store",
        f"read store/mnt/{short}/a",
        "fsync m",
        "exchange m/.tensormount.shrinking m/a",
        "fsync m",
        "unlink m/.tensormount.shrinking",
    ]
    assert_in_order(steps_of(["shrink", "m"]), expected)

    # A killed command may have left the pack without syncing its name.
    save("m/b", model())
    expected = [f"fsync store/packs/{short}.tmpack", "fsync store/packs", f"read store/mnt/{short}/b"]
    assert_in_order(steps_of(["shrink", "m"]), [*expected, "exchange m/.tensormount.shrinking m/b"])


def test_restore_syncs_the_file_before_it_takes_the_links_place(store):
    run("shrink", save("m/a", model()))
    expected = ["fsync m/.tensormount.restoring", "exchange m/.tensormount.restoring m/a", "fsync m"]
    assert_in_order(steps_of(["restore", "m"]), [*expected, "unlink m/.tensormount.restoring"])


def test_prune_syncs_what_it_has_recoded_before_it_removes_the_base(store):
    first, second = write_run("m", 2)
    base, dependent = sha256_of(first)[:4], sha256_of(second)[:4]
    run("shrink", "m")
    run("restore", first)
    expected = [
        "fsync store/packs/.incoming.partial/unfinished",
        f"rename store/packs/.incoming.partial/unfinished store/packs/{dependent}.tmpack",
        "fsync store/packs",
        "fsync m/step-0",
        f"unlink store/packs/{base}.tmpack",
        "fsync store/packs",
        f"unlink store/record/{base}.json",
    ]
    assert_in_order(steps_of(["store", "prune", "--yes"]), expected)
    assert len(kept()) == 1


def test_a_leftover_does_not_take_the_place_of_another_files_link(store):
    run("shrink", newer := save("newer", model(1)))
    sha256 = sha256_of(newer)
    save("m/last", model())
    assert run_with_fault(["shrink", "m"], Call("unlink", 3, ""), KILL, []).returncode == -9
    (leftover,) = Path("m").glob(".tensormount-*")
    assert not leftover.is_symlink()
    newer.rename("m/last")
    assert "has changed since" in run("shrink", "m").stdout and sha256_of("m/last") == sha256 and leftover.exists()
