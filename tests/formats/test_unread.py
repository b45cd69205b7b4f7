from pathlib import Path

import pytest
from support.tool import refusal


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("m.data-00000-of-00001", b"\x01" * 64, "TensorFlow"),
        ("metadata", b"\x80\4torch.distributed.checkpoint", "distributed checkpoint"),
    ],
    ids=range(2),
)
def test_is_named_as_a_file_and_in_a_folder(name, content, kind):
    Path("folder").mkdir()
    Path("folder", name).write_bytes(content)
    assert kind in refusal("info", f"folder/{name}") and kind in refusal("info", "folder")
