"""What `extract --keep-going` saved has zeros for weights, so it must not pass for a sound model."""

import os
import tarfile
from pathlib import Path

import pytest
from support.damage import zero
from support.models import weights, write_safetensors
from support.tool import refusal, run, tensors_of

SAVED = "saved/model.safetensors.damaged"


def salvage():
    os.mkdir("m")
    write_safetensors("m/model.safetensors", weights(4, 256, 512))
    Path("m/config.json").write_text("{}")
    run("pack", "m", "m.tmpack")
    zero("m.tmpack", 900_000, 100)
    run("extract", "m.tmpack", "files", "saved", "--keep-going", status=1)


@pytest.mark.parametrize("source", ["saved", SAVED])
@pytest.mark.parametrize("line", ["verify {}", "convert {} out.gguf", "extract {} views/model out", "{} mnt"])
def test_a_salvaged_model_is_refused(line, source):
    salvage()
    assert "zeros in place of lost data" in refusal(*line.format(source).split(), status=1)


def test_it_opens_once_the_user_has_renamed_it():
    salvage()
    os.rename(SAVED, "saved/model.safetensors")
    assert tensors_of("saved").keys() == tensors_of("m").keys()


def test_a_pack_of_it_is_refused_as_a_model_too():
    salvage()
    run("pack", "saved", "again.tmpack")
    assert "tensors" not in run("verify", "again.tmpack").stdout
    assert "zeros in place of lost data" in refusal("convert", "again.tmpack", "out.gguf", status=1)


def test_verify_fails_for_a_folder_that_also_has_a_sound_model():
    salvage()
    write_safetensors("saved/other.safetensors", weights())
    assert "zeros in place of lost data" in run("verify", "saved", status=1).stderr
    zero(SAVED, 0, 1000)
    assert "zeros in place of lost data" in run("verify", "saved", status=1).stderr


@pytest.mark.parametrize("source", ["m.tar.damaged", "m.tar.damaged/m"])
def test_a_salvaged_archive_is_refused(source):
    with tarfile.open("m.tar.damaged", "w") as archive:
        archive.add(write_safetensors("m", weights()))
    assert "zeros in place of lost data" in refusal("ls", source, status=1)
