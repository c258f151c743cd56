import os

import numpy as np
import pytest
from pydicom import uid

from candor_registry._utils.progress import no_progress
from candor_registry.data.images import inspection
from candor_registry.data.images.image_files import READABLE
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.images.pixels import Decoding
from candor_registry.data.sources import digest_cache, local
from tests.data.support import as_bytes, dicom


@pytest.fixture
def inspect(study, monkeypatch):
    """Returns the images, and how many files were read for them."""
    read, reads = inspection.read_content, []
    monkeypatch.setattr(inspection, "read_content", lambda *at: reads.append(at) or read(*at))
    monkeypatch.setattr(local, "SETTLED_SECONDS", -1)

    def run(names=None, decode=False, **options):
        reads.clear()
        names = names or list(study.table.path)
        images = inspect_images(names, study.folder, no_progress, decode=decode, **options)
        return images, len(reads)

    return run


def test_unchanged_files_are_not_read_again(study, inspect):
    first, _ = inspect()
    assert inspect() == (first, 0)

    study.grow(7)
    assert inspect()[1] == 7
    assert inspect(reread=True)[1] == 103


def test_a_change_that_keeps_size_and_mtime_is_seen(inspect):
    (before, *_), _ = inspect()
    stat, content = before.path.stat(), before.path.read_bytes()
    before.path.write_bytes(content[:-1] + b"\0")
    os.utime(before.path, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    (after, *_), reads = inspect()

    assert (reads, after.digest == before.digest) == (1, False)


def test_a_file_that_was_just_written_is_not_trusted(inspect, monkeypatch):
    monkeypatch.setattr(local, "SETTLED_SECONDS", 3600)
    inspect()

    assert inspect()[1] == 96


def test_a_known_digest_does_not_vouch_for_decoding(study, inspect):
    (study.folder / "images/000.png").write_bytes(b"not a picture")
    assert inspect()[0][0].state == READABLE

    for reads in (96, 1):
        images, counted = inspect(decode=True)
        assert (images[0].state, counted) == ("is not in a known image format", reads)
    assert inspect(decode=True, decoding=Decoding(bits=12))[1] == 96
    assert inspect()[0][1].digest != inspect(decoding=Decoding(bits=12))[0][1].digest


def test_a_damaged_cache_costs_only_time(inspect):
    first, _ = inspect()
    (file,) = digest_cache.digest_cache_folder().iterdir()
    file.write_bytes(file.read_bytes()[:999])

    assert inspect() == (first, 96)
    assert inspect() == (first, 0)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_dicom_headers_come_from_the_file_and_never_from_the_cache(study, inspect, syntax):
    scan = dicom(np.zeros((200, 200), np.uint8), PatientID="secret", ViewPosition="AP")
    scan.file_meta.TransferSyntaxUID = syntax
    (study.folder / "scan.dcm").write_bytes(as_bytes(scan))
    first, _ = inspect(["scan.dcm"], headers=["PatientID"])

    again, reads = inspect(["scan.dcm"], headers=["PatientID", "ViewPosition"])

    assert (again, reads) == (first, 0)
    assert again[0].headers == {"PatientID": "secret", "ViewPosition": "AP"}
    assert b"secret" not in next(digest_cache.digest_cache_folder().iterdir()).read_bytes()
