"""What the command line does for someone who does not know it yet."""

import re
import shlex

import numpy as np
import pytest
from support.models import weights, write_safetensors
from support.stores import model, save
from support.tool import refusal, report, run

# In an order in which each example finds what it needs.
COMMANDS = """mount unmount info ls cat verify diff stats show extract pack repair convert
    cache:warm cache:info cache:clear shrink store:status store:unmount store:mount store:check store:prune restore
    store:move store:enable store:disable"""


def help_of(command):
    return run(*command.split(":"), "--help").stdout


def subcommands_of(*words):
    table = run(*words, "--help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", table, re.MULTILINE)


def test_every_command_has_an_example_that_works(store):
    groups = ["store", "cache"]
    known = {*subcommands_of(), *(f"{group}:{name}" for group in groups for name in subcommands_of(group))}
    assert known - set(groups) == set(COMMANDS.split())
    run("pack", write_safetensors("model.safetensors", {"wte.weight": np.ones((8, 8), "f4")}), "model.tmpack")
    save("models/m.safetensors", model())
    for command in COMMANDS.split():
        program, *words = shlex.split(help_of(command).partition("Example:\n")[2].splitlines()[0])
        assert program == "tensormount" and " ".join(words).startswith(command.replace(":", " "))
        if command == "store:move":
            run("shrink", "models")
        if command not in ("store:enable", "store:disable"):  # tests/store runs these with a systemd of its own.
            run(*words)


def test_help_lists_only_the_options_that_have_an_effect():
    def options_of(command):
        return set(re.findall(r"^  ([a-z_]+)", help_of(command).partition("Options for -o")[2], re.MULTILINE))

    assert {"allow_other", "views", "lora", "bases", "cache"} <= options_of("mount")
    assert options_of("stats") & {"allow_other", "views", "lora"} == {"lora"}
    assert options_of("pack") & {"lora", "cache", "bases"} == {"bases"}
    assert options_of("unmount") == set()


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("verfy m", "verify"),
        ("store stauts", "status"),
        ("ls m --josn", "--json"),
        ("pack m p --partiy=3", "--parity"),
        ("ls m -o dequantise", "dequantize"),
        ("show m layer.1.wieght[0]", "layer.1.weight"),
        ("stats m layer.2.weights", "layer.2.weight"),
        ("ls m -o replace=laer.0.weight:m", "layer.0.weight"),
        ("cat m tensors/layer.3.weigt", "tensors/layer.3.weight"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(line, meant):
    write_safetensors("m", weights())
    result = run(*line.split(), status=None)
    assert result.returncode in (2, 3) and result.stderr.endswith(f'; did you mean "{meant}"?\n')


@pytest.mark.parametrize("line", ["banana m", "ls m --banana", "ls m -o banana", "show m banana"])
def test_a_word_that_is_close_to_nothing_gets_none(line):
    write_safetensors("m", weights())
    assert "did you mean" not in refusal(*line.split(), status=2)


def test_every_command_reports_a_glob_that_matches_nothing_alike():
    write_safetensors("m", weights())
    lines = ["ls m weight", "ls m weight --json", "stats m weight", "diff m m weight", "info m -o only=weight"]
    assert {refusal(*line.split(), status=2) for line in lines} == {
        'tensormount: m: no tensor\'s name matches "weight"; give the whole name, such as "layer.0.weight"\n'
    }
    assert "no file's path matches" in refusal("ls", "m", "--files", "*.json", status=2)


@pytest.mark.parametrize(
    ("key", "order"), [("name", "abcd"), ("magnitude", "cdba"), ("std", "dbca"), ("zeros", "bcda")]
)
def test_stats_sorts_by_a_figure_and_puts_tensors_without_one_last(key, order):
    values = {"a": [np.nan, np.nan], "b": [0, 1], "c": [-9, -9], "d": [-2, 2]}
    write_safetensors("m", {name: np.array(pair, "f4") for name, pair in values.items()})
    assert "".join(one["name"] for one in report("stats", "m", "--sort", key)["tensors"]) == order


def test_diff_sums_up_by_module():
    before = {f"layers.{n}.{part}.weight": np.ones(4, "f4") for n in range(3) for part in ("up", "down", "same")}
    after = before | {f"layers.{n}.up.weight": np.full(4, 1 + n, "f4") for n in range(3)}
    after |= {"layers.1.down.weight": np.full(4, 1.5, "f4"), "head.weight": np.ones(1, "f4")}
    assert report("diff", write_safetensors("a", before), write_safetensors("b", after), status=1)["modules"] == [
        {"name": "layers.*.up", "tensors": 2, "largest_relative_error": 2},
        {"name": "layers.*.down", "tensors": 1, "largest_relative_error": 0.5},
        {"name": "head", "tensors": 1, "largest_relative_error": None},
    ]


@pytest.mark.parametrize(("word", "meant"), [("unpack", "extract"), ("status", "store status")])
def test_another_word_for_a_command_gets_that_command(word, meant):
    assert f'did you mean "{meant}"?' in refusal(word, status=2)


@pytest.mark.parametrize("command", ["", "shrink", "store check"])
def test_help_may_be_asked_for_as_a_command(command):
    assert run("help", *command.split()).stdout == run(*command.split(), "--help").stdout
