import hashlib
import struct
from pathlib import Path

import numpy as np
import pytest
from support.models import served
from support.tool import cat, refusal, report, tensors_of
from support.writers import message, varint


def write_model(*graph):
    Path("m").write_bytes(message((1, 9), (2, "tests"), (7, message(*graph)), (8, message((2, 17)))))
    return "m"


def constant(output, *attribute):
    return 1, message((5, message(*attribute)), (2, output), (4, "Constant"))


def external(**keys):
    return 5, message((1, 2), (2, 2), (8, "w"), *((13, message((1, k), (2, v))) for k, v in keys.items()), (14, 1))


def test_typed_fields_may_be_packed_unpacked_or_in_runs():
    many = np.arange(-150_000, 150_000)
    write_model(
        (5, message((1, 3), (2, 10), (5, 0x3C00), (8, "half"), (5, varint(0xC000) + varint(0)))),
        (5, message((1, 2), (2, 1), (8, "runs"), (4, struct.pack("<f", 1)), (4, struct.pack("<f", 2)))),
        (5, message((1, varint(many.size)), (2, 7), (8, "many"), (7, b"".join(map(varint, many.tolist()))))),
    )
    assert tensors_of("m") == served({"half": np.array([1, -2, 0], "f2"), "runs": np.array([1, 2], "f4"), "many": many})
    assert cat("m", "metadata/opset_import") == b'{"ai.onnx":17}'


def test_constants_at_any_depth():
    inner = message(
        constant("/deep", (1, "value_ints"), (8, 4), (8, -5)), constant("text", (1, "value_string"), (4, "x"))
    )
    write_model((1, message((4, "If"), (5, message((6, inner))))), constant("zero", (1, "value_float")))
    assert tensors_of("m") == served({"/deep": np.array([4, -5]), "zero": np.array(0, "f4")})
    assert report("ls", "m")["skipped"] == [{"name": "text", "reason": "it holds strings", "is_weight": False}]


def test_external_data_and_its_checksum():
    Path("sub").mkdir()
    Path("sub/data").write_bytes(b"abcd")
    write_model(external(location="sub/data", offset="1", checksum=hashlib.sha1(b"abcd").hexdigest()))
    assert tensors_of("m") == {"w": ("U8", [2], b"bc")} and report("verify", "m")["ok"]
    Path("sub/data").write_bytes(b"abcD")
    assert "SHA-1" in refusal("verify", "m", status=1)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (external(location="../secret"), "leads outside the model's folder"),
        (external(location="gone.data"), "gone.data: this part of m is missing"),
        (external(location="m", offset="9999"), 'the file ends inside the data of "w"'),
        ((5, message((1, 2), (2, 1), (9, b"abcd"))), "has 4 bytes, which is not 2 of F32"),
        ((5, b"\x4a\x05ab"), "runs past the end of its message"),
    ],
)
def test_explains_damage(field, expected):
    assert expected in refusal("ls", write_model(field))


def test_too_few_values_are_an_error_and_not_zeros():
    write_model((5, message((1, 3), (2, 7), (8, "w"), (7, 1))))
    assert "number of values that does not match" in refusal("cat", "m", "tensors/w", status=1)


def sparse(name, indices, dims=(600, 500)):
    indices = np.array(indices, "i8")
    values = message((1, len(indices)), (2, 1), (8, name), (9, np.arange(1, len(indices) + 1, dtype="f4").tobytes()))
    places = message(*((1, size) for size in indices.shape), (2, 7), (9, indices.tobytes()))
    return message((1, values), (2, places), *((3, size) for size in dims))


def test_sparse_tensors_are_served_dense():
    write_model(
        (15, sparse("flat", [3, 299_999, 262_144])),
        constant("pairs", (1, "sparse_value"), (22, sparse("", [[0, 3], [599, 499], [524, 144]]))),
    )
    dense = np.zeros((600, 500), "f4")
    dense[[0, 599, 524], [3, 499, 144]] = 1, 2, 3
    assert tensors_of("m") == served({"flat": dense, "pairs": dense})
    for indices, cause in [([[0, 500]], "outside"), ([3, 3], "twice"), ([[1, 2, 3]], "do not fit")]:
        assert cause in refusal("cat", write_model((15, sparse("w", indices))), "tensors/w", status=None)


def test_weights_that_are_an_operators_attributes():
    floats = message((1, "coefficients"), (7, struct.pack("<2f", 1, 2)))
    compiled = message((1, "context"), (4, bytes(100_000)))
    write_model((1, message((2, "y"), (7, "ai.onnx.ml"), (5, floats))), (1, message((2, "z"), (7, "x"), (5, compiled))))
    assert tensors_of("m") == served({"y.coefficients": np.array([1, 2], "f4")})
    assert report("ls", "m")["skipped"][0]["name"] == "z.context"


def test_a_sparse_tensor_cannot_fill_the_disk():
    values, indices = message((1, 1), (2, 2), (8, "w"), (9, b"x")), message((1, 1), (2, 7), (9, bytes(8)))
    write_model((15, message((1, values), (2, indices), (3, 1 << 20), (3, 1 << 20))))
    assert "fill the disk" in report("ls", "m")["skipped"][0]["reason"]
