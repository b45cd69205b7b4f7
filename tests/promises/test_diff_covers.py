"""Promise 7: `diff` says "equal" only of what it has read on both sides."""

import shutil
from pathlib import Path

import pytest
from support.models import weights, write_safetensors, write_sbgli1
from support.partial import KEPT, SKIPPING, numpy_array
from support.tool import flip_bit, refusal, report, run


@pytest.mark.parametrize("write", SKIPPING)
def test_a_skipped_tensor_is_not_called_equal(write):
    write("a", 1)
    write("b", 2)
    found = report("diff", "a", "b", status=1)
    assert (found["equal"], found["equal_tensors"]) == (False, 1)
    assert [one["name"] for one in found["not_compared"]] == ["ema"]
    assert 'not compared: "ema"' in run("diff", "a", "b", status=1).stdout


@pytest.mark.parametrize("sides", ["ab", "ba"])
def test_a_tensor_that_only_one_side_has_and_skips(sides):
    numpy_array("a")
    write_safetensors("b", {"kept": KEPT})
    assert [one["name"] for one in report("diff", *sides, "--ignore-metadata", status=1)["not_compared"]] == ["ema"]


def test_skipped_tensors_do_not_count_in_equal_files_or_outside_the_glob():
    run("diff", numpy_array("a"), shutil.copy("a", "copy"))
    run("diff", "a", numpy_array("b", 2), "kept")


def sbgli1(path):
    return write_sbgli1(path, weights()) / "shard_1"


def sharded_pack(path):
    run("pack", write_safetensors("m", weights(4, 300, 300)), path, "--shard-size", "500K")
    return Path(f"{path}.001")


@pytest.mark.parametrize("sides", ["ab", "ba"])
@pytest.mark.parametrize("write", [sbgli1, sharded_pack])
def test_equal_recorded_hashes_do_not_hide_damage(write, sides):
    write("a")
    damaged = write("b")
    run("cache", "warm", "b")
    run("diff", *sides)
    flip_bit(damaged, 5000)
    result = run("diff", *sides, status=1)
    assert result.stdout == "" and result.stderr.startswith("tensormount: b") and "check" in result.stderr


@pytest.fixture
def steps():
    """A folder and its pack, with two models that differ in one tensor."""
    for step, value in (("1", 1), ("2", 3)):
        Path("run", step).mkdir(parents=True)
        write_safetensors(f"run/{step}/model.safetensors", {"same": KEPT, "moved": KEPT + value})
    run("pack", "run", "p")


@pytest.mark.parametrize(
    "arguments",
    [
        "p p --left model=1 --right model=2",
        "run run --left model=1 --right model=2",
        "p/1 run --right model=2",
        "p/1/ p/2/model.safetensors",
        "run/1 p/2",
    ],
)
def test_each_side_is_the_model_that_was_named(steps, arguments):
    found = report("diff", *arguments.split(), status=1)
    changes = [(tensor["name"], tensor["values"]["max_abs_difference"]) for tensor in found["tensors"]]
    assert (changes, found["equal_tensors"]) == ([("moved", 2)], 1)


def test_a_path_that_a_pack_lacks_is_not_its_only_model(steps):
    run("pack", "run/1", "one")
    assert "one/2: there is no such model" in refusal("diff", "one", "one/2")


def test_options_for_one_side_leave_the_other_alone():
    write_safetensors("a", {"ema.w": KEPT})
    write_safetensors("b", {"w": KEPT})
    run("diff", "a", "b", "--left", "strip_prefix=ema.")
    run("diff", "a", "b", "--right", "strip_prefix=ema.", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "diff run run -o model=1,model=2",
        "diff p p -o model=1 --right model=2",
        "diff p p --left model=1 --left model=2 --right model=2",
        "diff run/1 run/1 -o verify=on -o verify=off",
        "verify run -o model=1 -o model=2",
        "convert p out --to safetensors -o model=1 -o model=2",
    ],
)
def test_an_option_given_two_values_is_wrong_usage(steps, arguments):
    assert "given as both" in refusal(*arguments.split(), status=2)


def test_an_option_may_be_given_the_same_value_twice(steps):
    run("diff", "run", "p", "-o", "model=1", "-o", "model=1")


@pytest.mark.parametrize("tolerance", ["--atol=nan", "--rtol=NaN"])
def test_a_tolerance_that_would_pass_everything_is_wrong_usage(tolerance):
    write_safetensors("a", {"w": KEPT})
    write_safetensors("b", {"w": KEPT + 1})
    assert "finite" in refusal("diff", "a", "b", tolerance, status=2)
