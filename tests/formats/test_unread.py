import struct
from pathlib import Path

import pytest
from support.tool import refusal


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("m", b"\x89HDF\r\n\x1a\n" + bytes(100), "HDF5 or Keras"),
        ("m", b"PK\3\4" + bytes(26) + b'metadata.json{"keras_version": "3"}', "HDF5 or Keras"),
        ("m", b"\x1c\0\0\0TFL3" + bytes(100), "TFLite"),
        ("m", b"\x08\x01\x12\xe0\x07" + bytes(992), "TensorFlow"),
        ("m", b"\n\x20\n\1x\x12\x0bPlaceholder*", "TensorFlow"),
        ("m", bytes(60) + struct.pack("<Q", 0xDB4775248B80FB57), "TensorFlow"),
        ("m.data-00000-of-00001", b"\x01" * 64, "TensorFlow"),
        ("metadata", b"\x80\4torch.distributed.checkpoint", "distributed checkpoint"),
    ],
    ids=range(8),
)
def test_is_named_as_a_file_and_in_a_folder(name, content, kind):
    Path("folder").mkdir()
    Path("folder", name).write_bytes(content)
    assert kind in refusal("info", f"folder/{name}") and kind in refusal("info", "folder")
