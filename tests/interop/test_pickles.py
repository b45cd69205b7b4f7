"""The rarer ways in which PyTorch saves, against its own loading."""

import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from support.models import dtype_name
from support.tool import report, tensors_of
from support.writers import write_torch_tar


def as_served(tensors):
    kinds = {torch.bfloat16: "BF16", torch.uint16: "U16"}
    return {
        name: (
            kinds.get(one.dtype) or dtype_name(one.detach().numpy().dtype),
            list(one.shape),
            one.detach().flatten().contiguous().view(torch.uint8).numpy().tobytes() if one.numel() else b"",
        )
        for name, one in tensors.items()
    }


class Module(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(300, 2)
        self.view = torch.nn.Parameter(torch.randn(3, 4).T[1:])
        self.tied = self.linear.weight
        self.register_buffer("halves", torch.ones(2, dtype=torch.bfloat16))
        self.constant = torch.ones(2) * 2

    def forward(self, x):
        return self.linear(x) * self.halves + self.constant + self.view.sum()


@pytest.mark.parametrize("protocol", range(6))
def test_a_plain_pickle_of_tensors(protocol):
    state = dict(Module().state_dict(keep_vars=True))
    with open("m.pkl", "wb") as file:
        pickle.dump(state, file, protocol)
    assert tensors_of("m.pkl") == as_served(state)


def test_an_exported_program_of_each_age():
    torch.export.save(torch.export.export(Module(), (torch.ones(1, 300),)), "m.pt2")
    loaded = torch.export.load("m.pt2")
    expected = as_served(loaded.state_dict | loaded.constants)
    assert tensors_of("m.pt2") == expected and report("verify", "m.pt2")["unchecked_tensors"] == 0
    for mark, parts in [
        ("serialized_exported_program.json", ["serialized_state_dict.pt", "serialized_constants.pt"]),
        ("m/archive_format", ["m/data/weights/model.pt", "m/data/constants/model.pt"]),
    ]:
        with zipfile.ZipFile("old.pt2", "w") as archive:
            archive.writestr(mark, "pt2")
            for name, part in zip(parts, [loaded.state_dict, loaded.constants], strict=True):
                torch.save(part, saved := io.BytesIO())
                archive.writestr(name, saved.getvalue())
        assert tensors_of("old.pt2") == expected


def test_the_first_layout():
    write_torch_tar("m.pth")
    assert tensors_of("m.pth") == as_served(torch.load("m.pth", weights_only=False))


class OnAnotherDevice:
    def __reduce__(self):
        array = np.linspace(0, 2, 65, dtype="f4")
        return torch._utils._rebuild_device_tensor_from_numpy, (array, torch.bfloat16, "cpu", False)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_tensors_in_odd_places(is_zipped):
    parameter = torch.nn.Parameter(torch.ones(2))
    parameter.scale, parameter.note = torch.arange(3), "not shown"
    torch.save({"xla": OnAnotherDevice(), "p": parameter}, "m.pt", _use_new_zipfile_serialization=is_zipped)
    loaded = torch.load("m.pt", weights_only=False)
    assert tensors_of("m.pt") == as_served(loaded | {"p.scale": loaded["p"].scale})
    assert not report("info", "m.pt")["metadata"] and not report("ls", "m.pt")["skipped"]
