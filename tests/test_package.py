"""What is built, and what it says that it needs."""

import ast
import configparser
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pkgutil import resolve_name

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.version import Version

from tests.compatibility.storage import RELEASES
from tests.docs.blocks import PAGES
from tests.shared_data import ROOT

pytestmark = pytest.mark.xdist_group("package")

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = PROJECT["dependencies"] + [
    each for name in EXTRAS if name != "dev" for each in EXTRAS[name]
]
PACKAGES = [ROOT / "candor_registry", ROOT / "plugins/candor_mlflow"]
FOUND_BY_LIBRARIES = {"pyjpegls", "pylibjpeg", "pylibjpeg-openjpeg"}
FOUND_BY_LIBRARIES |= {"aiobotocore", "boto3", "gcsfs", "google-cloud-storage", "s3fs"}
DISTRIBUTIONS = {
    "PIL": "pillow",
    "faiss": "faiss-cpu",
    "open_clip": "open-clip-torch",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The unpacked sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    (sdist,) = SdistBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with tarfile.open(sdist) as archive:
        archive.extractall(folder / "source", filter="data")
    (source,) = (folder / "source").iterdir()
    (wheel,) = WheelBuilder(str(source)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        yield source, archive


def test_the_version_is_newer_than_every_release():
    """Otherwise pip skips the upgrade, and a logged model pins a release that cannot load it."""
    assert Version(PROJECT["version"]) > max(Version(release.name) for release in RELEASES)


def test_the_wheel_holds_both_packages_whole(built):
    held = {name for name in built[1].namelist() if ".dist-info/" not in name}

    assert held == {
        file.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for file in package.rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {f"{package.name}/py.typed" for package in PACKAGES} <= held


def test_the_wheels_entry_points_load(built):
    (name,) = (name for name in built[1].namelist() if name.endswith("/entry_points.txt"))
    groups = configparser.ConfigParser()
    groups.read_string(built[1].read(name).decode())

    assert callable(resolve_name(groups["console_scripts"]["candor-registry"]))
    assert callable(resolve_name(groups["mlflow.model_evaluator"]["candor"]))
    assert all(
        callable(resolve_name(one)) for one in groups["mlflow.model_registry_store"].values()
    )


def test_the_sdist_leaves_out_what_lies_about_in_a_clone(built):
    source = built[0]
    for stray in ("labels.csv", "candor.yaml", "images/1.png", "my/docs/result.json"):
        (source / stray).parent.mkdir(parents=True, exist_ok=True)
        (source / stray).touch()

    held = {file.relative_path for file in SdistBuilder(str(source)).recurse_included_files()}

    assert {"tests/conftest.py", "docs/get-started/install.md"} <= held
    assert not held & {"labels.csv", "candor.yaml", "images/1.png", "my/docs/result.json"}


def imported_modules():
    for file in (file for package in PACKAGES for file in package.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_what_is_imported_is_declared_and_the_reverse():
    modules = set(imported_modules()) - sys.stdlib_module_names - {p.name for p in PACKAGES}
    imported = {DISTRIBUTIONS.get(module, module.replace("_", "-")) for module in modules}

    assert {Requirement(each).name for each in FOR_USERS} == imported | FOUND_BY_LIBRARIES


def test_the_lowest_job_pins_every_dependency_to_its_bound():
    script = [sys.executable, ".github/workflows/lowest.py"]
    pins = subprocess.run(script, cwd=ROOT, check=True, capture_output=True, text=True).stdout

    assert pins.split() == [each.split(",")[0].replace(">=", "==") for each in FOR_USERS]


def test_the_docs_name_real_extras():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = re.findall(r"(?:\.|candor-registry)\[([\w,-]+)]", text)

    assert {extra for each in named for extra in each.split(",")} | {"dev"} == EXTRAS.keys()


def test_a_server_only_install_says_what_it_lacks(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "candor_registry.report.terminal.console", None)

    assert "a server-only install runs just" in cli("gate", "models:/m/1", expect=3).err
