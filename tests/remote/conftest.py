import os

import pytest


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, tmp_path):
    """Whoever runs the tests may have some."""
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING_FACE_", "AWS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
