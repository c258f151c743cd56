"""A full disk, and images that change during the run."""

import errno
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy
from PIL import Image

from candor_registry._utils.progress import no_progress
from candor_registry.data.images.inspection import inspect_images
from candor_registry.embedding.executors.pyfunc import PyfuncEncoder
from candor_registry.encoders.settings import EncoderSettings
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import DataError
from candor_registry.report.artifacts import ReportBuilder
from candor_registry.workflows import evaluate as workflow
from tests.faults.support import champion, verdicts


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_for_one_file_keeps_the_scores_in_the_others(
    cli, study, encoders, client, monkeypatch
):
    save = ReportBuilder.save

    def fill_up(*arguments):
        Path("r.md").unlink()
        Path("r.md").symlink_to("/dev/full")
        return save(*arguments)

    monkeypatch.setattr(ReportBuilder, "save", fill_up)
    command = ["evaluate", encoders.sharp, "--promote", "champion", "--markdown", "r.md"]
    finished = cli(*command, "--json", "-", expect=3)

    assert "Error: No space left on device: r.md" in finished.err
    assert (finished.json["verdict"], finished.json["promotion"]["version"]) == ("error", "1")
    assert finished.json["candidates"][0]["findings"]["Red"]["status"] == "supported"
    assert "--markdown cannot write r.md: No space" in cli(*command, expect=3).err


def test_a_full_database(cli, study, encoders, client):
    def no_more_pages(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    with closing(sqlite3.connect("registry.db")) as database:
        database.executescript(
            "CREATE TABLE ballast (bytes); CREATE TRIGGER grow AFTER INSERT ON model_versions "
            "BEGIN INSERT INTO ballast VALUES (zeroblob(9000000)); END"
        )
    sqlalchemy.event.listen(sqlalchemy.pool.Pool, "checkout", no_more_pages)
    try:
        finished = cli("evaluate", encoders.sharp, expect=3)
    finally:
        sqlalchemy.event.remove(sqlalchemy.pool.Pool, "checkout", no_more_pages)

    assert "A disk is full" in finished.err
    assert ("supported" in finished.out, verdicts()) == (True, [])


def test_a_database_that_is_cut_off_while_it_is_made_is_not_left(cli, study, monkeypatch):
    def fill_up(engine):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("mlflow.store.db.utils._upgrade_db", fill_up)

    assert "A disk is full" in cli("register", expect=3).err
    assert list(Path().glob("*mlflow.db*")) == []


@pytest.mark.slow
def test_an_image_that_vanishes_keeps_the_candidates_before_it(
    cli, study, encoders, client, monkeypatch
):
    cli("evaluate", encoders.sharp, "--dry-run")
    score = workflow.score_source

    def vanish(*arguments):
        if Path("images/003.png").exists():
            Path("images/003.png").rename("away.png")
        return score(*arguments)

    command = ["evaluate", encoders.sharp, encoders.keen, "--promote", "champion", "--json", "-"]
    with monkeypatch.context() as patch:
        patch.setattr(workflow, "score_source", vanish)
        kept, lost = cli(*command, expect=2).json["candidates"]

    assert (kept["verdict"], kept["version"], lost["verdict"]) == ("pass", "1", "error")
    assert "003.png is missing" in lost["error"]["message"]
    assert (verdicts(), champion()) == (["pass"], None)
    Path("away.png").rename("images/003.png")
    cli(*command)


def test_an_image_that_changes_under_a_model_that_reads_it_itself(study):
    class Model:
        def predict(self, table):
            Image.new("RGB", (2, 2)).save(table.path[0])
            return [[1.0, 2.0]]

    source = EncoderSource("m", "r", False, Path(), (), "pyfunc", EncoderSettings(), restore=Model)
    images = inspect_images(["images/003.png"], study.folder, no_progress, decode=False)

    with pytest.raises(DataError, match="changed during the run"):
        PyfuncEncoder(source).embed(images)
