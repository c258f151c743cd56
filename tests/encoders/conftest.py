import shutil

import pytest

from tests.encoders.stand_in_hub import stand_in_hub


@pytest.fixture
def hub(tmp_path, monkeypatch, encoders):
    """Serves `lab/sharp`, with a model card and with files that nobody needs."""
    folder = shutil.copytree(encoders.sharp, tmp_path / "served")
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-nd-4.0\n---\n# Sharp\n")
    for name in ("pytorch_model.bin", "model.onnx", "train.py"):
        (folder / name).write_text("not needed")
    with stand_in_hub(tmp_path, monkeypatch) as server:
        server.repositories["lab/sharp"] = folder
        yield server
