"""Every tensor of real weights, against each format's own library."""

import argparse
import subprocess

import gguf
import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file
from support.hub import download
from support.models import served
from support.tool import cat, refusal, report, tensors_of

SMALL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def arrays():
    return load_file(download(SMALL) / "model.safetensors")


def as_served(tensors):
    return served({name: tensor.detach().resolve_conj().resolve_neg().numpy() for name, tensor in tensors.items()})


@pytest.mark.parametrize("external", [False, True])
def test_onnx(mount, external):
    path = download("Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx"]) / "onnx/model.onnx"
    model = onnx.load(path)
    protos = {tensor.name: tensor for tensor in model.graph.initializer}
    protos |= {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    expected = served({name: onnx.numpy_helper.to_array(tensor) for name, tensor in protos.items()})
    if external:
        onnx.save(model, path := "m.onnx", save_as_external_data=True, location="weights", convert_attribute=True)
    assert mount(path).tensors() == expected


@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch(mount, arrays, zipped):
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    tensors |= {f"{name}.view": tensor.t()[1::2] for name, tensor in tensors.items() if tensor.ndim == 2}
    torch.save(tensors, "m.pt", _use_new_zipfile_serialization=zipped)
    assert mount("m.pt").tensors() == as_served(torch.load("m.pt"))


def test_numpy(mount, arrays):
    np.savez_compressed("m.npz", **arrays)
    assert mount("m.npz").tensors() == served(dict(np.load("m.npz")))


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_gguf(mount, arrays, order):
    writer = gguf.GGUFWriter("m.gguf", "bert", endianess=order)
    for name, array in arrays.items():
        writer.add_tensor(name, array.copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    expected = served({tensor.name: tensor.data for tensor in gguf.GGUFReader("m.gguf").tensors})
    assert mount("m.gguf").tensors() == expected == served(arrays)
    if order == gguf.GGUFEndian.LITTLE:
        subprocess.run(["llama-gguf-split", "--split-max-tensors", "40", "m.gguf", "part"], check=True)
        parts = [gguf.GGUFReader(f"part-0000{number}-of-00003.gguf") for number in (1, 2, 3)]
        expected = served({tensor.name: tensor.data for part in parts for tensor in part.tensors})
        assert mount("part-00002-of-00003.gguf").tensors() == expected and len(expected) == len(arrays)


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_module_in_a_training_checkpoint(protocol, zipped):
    module = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3)).to(
        memory_format=torch.channels_last
    )
    odd = {"conj": torch.tensor([1 + 2j]).conj(), "neg": torch.tensor([1 + 2j]).conj().imag}
    checkpoint = {"net": module, "args": argparse.Namespace(lr=0.5), "best": np.float32(0.75)} | odd
    torch.save(checkpoint, "m", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert tensors_of("m") == as_served(module.state_dict(prefix="net.") | odd)
    assert (cat("m", "metadata/args.lr"), cat("m", "metadata/best")) == (b"0.5", b"0.75")


@pytest.mark.filterwarnings("ignore")
def test_pytorchs_other_ways_to_save():
    module = torch.nn.Linear(3, 2)
    torch.jit.script(module).save("script")
    assert tensors_of("script") == as_served(module.state_dict())

    torch.save({"q": torch.quantize_per_tensor(torch.tensor([1.0, -2.0]), 0.5, 1, torch.qint8)}, "quantised")
    assert tensors_of("quantised") == {"q": ("qint8", [2], b"\x03\xfd")}
    assert cat("quantised", "metadata/q.q_scale") == b"0.5"

    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(module.state_dict(), "unchecked")
    assert tensors_of("unchecked") == as_served(module.state_dict())
    assert report("info", "unchecked")["integrity"] == {"none": 2}

    with torch.serialization.skip_data():
        torch.save(module.state_dict(), "hollow")
    assert "skip_data" in refusal("ls", "hollow")
