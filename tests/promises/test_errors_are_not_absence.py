"""Promise 7: a file that cannot be read just now is not a file that is not there."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.interference import calls_of, run_failing
from support.models import served, weights, write_safetensors, write_sharded
from support.servers import scripted_server
from support.tool import refusal, run, tensors_of

INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-{number:05}-of-00002.safetensors" for number in (1, 2))
CONVERT = ["convert", "--to", "safetensors"]


def test_a_busy_server_never_gives_part_of_a_model():
    # Status, the file that gets it, and what the user names.
    cases = [(status, *rest) for status in (429, 500, 503) for rest in [(INDEX, FIRST), (INDEX, ""), (SECOND, FIRST)]]
    for number in range(len(cases)):
        folder = write_sharded(str(number), weights(4))
        write_safetensors(folder / "model.safetensors", weights(1))  # Next in line, if the index were absent.

    def status_for(path, offset):
        status, name, _ = cases[int(Path(path).parent.name)]
        return status if Path(path).name == name else None

    # Side by side, since each case sits through the program's retries.
    with scripted_server() as server, ThreadPoolExecutor(len(cases)) as pool:
        server.status_for = status_for

        def convert(number):
            source = f"{server.url}/{number}/{cases[number][2]}"
            return run(*CONVERT, source, f"out{number}", "-o", "cache=off", status=None)

        for case, result in zip(cases, pool.map(convert, range(len(cases))), strict=True):
            assert result.returncode == 3 and f"{case[1]}: the server answered {case[0]}" in result.stderr, case
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(("status", "name"), [(400, INDEX), (401, INDEX), (451, INDEX), (401, SECOND)])
@pytest.mark.parametrize("command", ["verify", "ls"])
def test_a_server_that_refuses_one_file_never_gives_part_of_a_model(command, status, name):
    write_sharded("m", weights(4))
    with scripted_server() as server:
        server.status_for = lambda path, offset: path == f"m/{name}" and status
        assert f"{name}: the server answered {status}" in refusal(command, f"{server.url}/m/{FIRST}")


@pytest.mark.parametrize("status", [403, 404, 410])
def test_a_server_may_deny_the_files_that_it_lacks(status):
    os.mkdir("m")
    write_safetensors("m/model.safetensors", weights(1))
    with scripted_server() as server:
        server.status_for = lambda path, offset: not Path(path).exists() and status
        assert tensors_of(f"{server.url}/m/") == served(weights(1))


def test_a_forbidden_shard_fails_the_set():
    write_sharded("m", weights(4))
    with scripted_server() as server:
        server.status_for = lambda path, offset: path == f"m/{SECOND}" and 403
        assert SECOND in refusal(*CONVERT, f"{server.url}/m/{FIRST}", "out")


@pytest.mark.parametrize(
    ("calls", "error"), [("openat", "EACCES"), ("openat", "EMFILE"), ("pread64", "EIO"), ("pread64", "ESTALE")]
)
@pytest.mark.parametrize("command", [[*CONVERT, f"m/{FIRST}", "out"], ["verify", f"m/{SECOND}"]], ids=lambda c: c[0])
def test_an_unreadable_index_does_not_make_a_shard_the_model(command, calls, error):
    result = run_failing(calls, error, write_sharded("m", weights(4)) / INDEX, *command)
    assert (result.returncode, result.stdout) == (3, "") and f"{INDEX}: cannot" in result.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("calls", "error", "path"),
    [
        ("openat", "EACCES", "run/state"),
        ("openat", "ENOMEM", "run/state"),
        ("pread64", "EIO", "run/state"),
        ("openat", "EACCES", "run/step"),
        ("getdents64", "EIO", "run/step"),
        ("%%stat", "EIO", "run/step"),
    ],
)
def test_a_folder_does_not_pass_with_a_part_that_could_not_be_read(calls, error, path):
    os.makedirs("run/step")
    for name in ("model.safetensors", "state", "step/model.safetensors"):
        write_safetensors(f"run/{name}", weights(1))
    run("pack", "run", "p")
    for command in (["verify", "run"], ["verify", "p", "--against", "run"], ["pack", "run", "out"]):
        result = run_failing(calls, error, path, *command)
        assert result.returncode in (1, 3) and result.stdout == "" and path in result.stderr, command
    assert not Path("out").exists()


def test_an_unreadable_model_does_not_make_its_neighbour_the_only_one():
    os.mkdir("m")
    write_safetensors("m/a", weights(1))
    result = run_failing("pread64", "EIO", write_safetensors("m/b", weights(1, seed=1)), *CONVERT, "m", "out")
    assert result.returncode == 3 and "2 models" in result.stderr


def test_keep_going_saves_what_was_read_before_the_disk_failed():
    arrays = weights(3, 200, 100)
    extract = ["extract", write_safetensors("m", arrays), "tensors", "-o", "threads=1"]
    reads = [line for line in calls_of("pread64", *extract, "sound") if "/m>" in line]
    failing = f"{len(reads)}+"  # From the last tensor on.

    assert run_failing("pread64", "EIO", "m", *extract, "out", when=failing).returncode == 3
    assert not Path("out").exists()
    result = run_failing("pread64", "EIO", "m", *extract, "out", "--keep-going", when=failing)
    assert result.returncode == 1 and "layer.2.weight.damaged" in result.stderr
    expected = {name: array.tobytes() for name, array in arrays.items()}
    expected["layer.2.weight.damaged"] = bytes(len(expected.pop("layer.2.weight")))
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == expected


@pytest.mark.parametrize(
    "command",
    [
        "pack m out",
        "pack m out --shard-size 100K",
        "convert m out --to safetensors",
        "convert m out --to safetensors --shard-size 100K",
        "convert m out --to sbgli1",
        "extract m tensors out",
    ],
)
def test_an_error_from_closing_a_written_file_fails_the_command(command):
    # NFS reports a full quota only there.
    write_safetensors("m", weights(2, 200, 100))
    arguments = [*command.split(), "-o", "cache=off,threads=1"]
    closes, written, numbers = 0, set(), []
    for line in calls_of("close,write,pwrite64", *arguments):
        path = line.partition("<")[2].partition(">")[0]
        if " close(" in line:
            closes += 1
            numbers += [closes] if path in written else []
            written.discard(path)
        elif path.startswith(os.getcwd()):
            written.add(path)
    for path in Path().glob("out*"):
        (shutil.rmtree if path.is_dir() else os.unlink)(path)

    assert numbers
    for number in numbers:
        result = run_failing("close", "EDQUOT", None, *arguments, when=number)
        assert result.returncode == 3 and "quota" in result.stderr
        assert not list(Path().glob("out*"))


def test_the_model_view_is_not_extracted_without_a_configuration_that_was_refused():
    Path(write_sharded("m", weights(4)), "config.json").write_text("{}")
    with scripted_server() as server:
        server.status_for = lambda path, offset: path == "m/config.json" and 401
        assert "config.json" in run("extract", f"{server.url}/m/", "views/model", "out", status=None).stderr
