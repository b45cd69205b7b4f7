"""Against CTranslate2's own converter and engine, on Whisper."""

import ctranslate2
import numpy as np
import pytest
import tensormount
from ctranslate2.specs.model_spec import NumpyVariable
from support.hub import download
from support.tool import run

WHISPER = "openai/whisper-tiny"


def specification(quantisation):
    spec = ctranslate2.converters.TransformersConverter(str(download(WHISPER)))._load()
    spec.validate()
    spec.optimize(quantisation)
    return spec


def saved(spec, folder):
    folder.mkdir()
    spec.save(str(folder))
    return str(folder)


def encoded(folder):
    """The engine turns integers back into floats by itself when it is asked to compute in those."""
    audio = np.random.default_rng(0).normal(size=(1, 80, 3000)).astype("f4")
    whisper = ctranslate2.models.Whisper(folder, compute_type="float32", intra_threads=2)
    return np.array(whisper.encode(ctranslate2.StorageView.from_array(audio)))


@pytest.mark.parametrize("quantisation", ["int8", "int16"])
def test_it_has_the_converters_arrays_and_dequantises_as_the_engine_does(quantisation, tmp_path):
    spec = specification(quantisation)
    folder = saved(spec, tmp_path / "integers")
    run("verify", folder)
    variables, model = spec.variables(), tensormount.open(folder)
    assert any(isinstance(value, str) for value in variables.values()), "it should have an alias"
    for name, value in variables.items():
        stored = variables[value] if isinstance(value, str) else value
        assert (model[name].shape, model[name].tobytes()) == (tuple(stored.shape), stored.to_bytes()), name

    floats, replaced = tensormount.open(folder, dequantize="f32"), []

    def put_ours(layer, name, value):
        if name + "_scale" in variables:
            setattr(layer, name.rsplit("/", 1)[1], NumpyVariable(floats[name].numpy()))
            replaced.append(name)

    plain = specification("float32")
    plain._visit(put_ours)
    assert "encoder/conv1/weight" in replaced and len(replaced) > 40
    np.testing.assert_allclose(encoded(saved(plain, tmp_path / "floats")), encoded(folder), atol=1e-3)
