"""The table of backends is all that the rest of the code knows about a library."""

import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from candor_registry import InputError
from candor_registry.encoders.backends import BACKENDS, Backend
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import check_settings, find_encoder
from tests.encoders.support import our_vectors
from tests.shared_data import ROOT

NEW_LIBRARY = """
import torch
from candor_registry.encoders.base import Backbone
from candor_registry.encoders.preprocessing import Preprocessor

def load(source):
    module, pixels = torch.nn.Identity(), lambda image: torch.tensor(image.size).float()
    return Backbone(module, module, Preprocessor(pixels, pixels))
"""


def test_a_new_library_is_one_module_and_one_row(monkeypatch, tmp_path):
    Path("sizes_backend.py").write_text(NEW_LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    row = Backend("sizes_backend", "numpy", config="sizes.json", weights=("sizes.bin",))
    monkeypatch.setitem(BACKENDS, "sizes", row)
    for name in ("sizes.json", "sizes.bin"):
        Path(name).touch()

    assert find_encoder(".", EncoderSettings()).library == "sizes"
    assert our_vectors(".").tolist() == [[300, 260], [90, 140]]


@pytest.mark.parametrize("library", [name for name, row in BACKENDS.items() if row.takes_pixels])
def test_a_row_says_truly_whether_its_module_can_reinitialise(library):
    backend = BACKENDS[library]
    if backend.extra:
        pytest.importorskip(library)

    arguments = inspect.signature(import_module(backend.module).load).parameters

    assert ("trained" in arguments) == backend.can_reinitialise


@pytest.mark.parametrize("library", [name for name in BACKENDS if name != "timm"])
def test_only_timm_takes_timm_args(library):
    settings = EncoderSettings(image_size=8, mean=0.5, std=0.5, timm_args={"depth": 1})
    check_settings("net", "timm", settings)

    with pytest.raises(InputError, match=f"{library} model. Remove .*timm_args"):
        check_settings("net", library, settings)


def test_no_code_compares_the_name_of_a_library():
    names = "|".join(BACKENDS)
    comparison = re.compile(rf'\.library (==|!=|in|not in) |library [=!]= "({names})"'.encode())
    files = [*(ROOT / "candor_registry").rglob("*.py"), *(ROOT / "plugins").rglob("*.py")]

    assert files
    assert [file for file in files if comparison.search(file.read_bytes())] == []


def test_the_table_is_read_without_torch():
    script = "import sys, candor_registry.encoders.source; sys.exit('torch' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
