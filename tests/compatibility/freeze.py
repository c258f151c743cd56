"""Freeze what a release writes and offers, into a new folder of releases/.

    python -m tests.compatibility.freeze CHECKOUT NAME

CHECKOUT holds the release's code. A folder that is there already never changes.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.compatibility import project, storage, surface


def import_from(checkout):
    sys.path[:0] = [str(checkout), str(checkout / "plugins")]
    import candor_mlflow
    import candor_registry

    for package in (candor_registry, candor_mlflow):
        assert Path(package.__file__).is_relative_to(checkout), package.__file__


@contextmanager
def new_folder(scratch):
    with chdir(tempfile.mkdtemp(dir=scratch)), pytest.MonkeyPatch.context() as patch:
        yield patch


def freeze(checkout, release, scratch):
    from mlflow import MlflowClient

    empty = scratch / "empty.db"
    with new_folder(scratch):
        MlflowClient(f"sqlite:///{empty}").search_experiments()

    with new_folder(scratch) as patch:
        shutil.copy(empty, project.DATABASE)
        project.build(patch)
        storage.save(release)
        lines = sorted(surface.describe(checkout))
    (release / "surface.txt").write_text("\n".join(lines) + "\n")

    def on_restored_project(ask, *arguments):
        with new_folder(scratch) as patch:
            storage.restore(release, empty)
            project.connect(patch)
            return ask(*arguments)

    answers = {each: on_restored_project(project.ask, each) for each in project.QUESTIONS}
    assert {each: answer["exit_code"] for each, answer in answers.items()} == project.QUESTIONS
    for answer in answers.values():
        if error := answer["json"].get("error"):
            del error["message"]  # its wording is free
    expected = {
        "timm": version("timm"),
        "guard": on_restored_project(project.guard_verdicts),
        "answers": answers,
    }
    storage.write_json(release / "expected.json", expected)

    for file in filter(Path.is_file, release.rglob("*")):
        for folder in (scratch, checkout, Path(sys.prefix)):
            assert os.fsencode(folder) not in file.read_bytes(), f"{file} names {folder}"


if __name__ == "__main__":
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", GITHUB_ACTIONS="false")
    code = Path(sys.argv[1]).resolve()
    target = Path(__file__).resolve().with_name("releases") / sys.argv[2]
    import_from(code)
    target.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        freeze(code, target, Path(temporary).resolve())
