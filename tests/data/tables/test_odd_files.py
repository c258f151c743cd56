"""Headers that are missing or blank, archives, binary cells, and files that expand."""

import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from candor_registry import InputError
from candor_registry.data import limits
from candor_registry.data.sources import listing
from candor_registry.data.tables import cells, excel
from candor_registry.data.tables.table import read_table
from tests.data.support import load, load_table, notices

FILE = Path("labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        "scans/patient01/a.png,1\nscans/patient02/b.png,0",
        "MURA/train/XR_HAND/patient01/study1_positive/,1\nMURA/train/XR_WRIST/patient02/study1/,0",
        "P001;Mass;1\nP002;Mass;0",
        "50a418190bc3fb1ef1633bf9678929b3,1\n21a10246a5ec7af151081d0cd6d65dc9,0",
    ],
)
def test_a_table_without_a_header_is_refused_until_it_has_one(text):
    FILE.write_text(text)

    with pytest.raises(InputError, match="row 1 looks like data"):
        read_table(FILE)
    FILE.write_text(f"{'id;dx;label' if ';' in text else 'path,label'}\n{text}")
    assert len(read_table(FILE)) == 2


@pytest.mark.parametrize("header", ["id,0,1", "0,1,2", "img1,2019,2020"])
def test_numbers_can_be_headers(header):
    FILE.write_text(f"{header}\n7,1,0\n8,0,1")

    assert read_table(FILE).columns == header.split(",")


def test_a_header_among_the_rows_is_not_a_negative_case():
    FILE.write_text("id,dx\na,Mass\nid,dx\nb,Edema")

    with pytest.raises(InputError, match="repeats its header in row 3"):
        read_table(FILE)


@pytest.mark.parametrize(
    ("text", "unnamed"),
    [
        ("path,id,H,\na.png,1,0,\nb.png,2,1,note", [4]),
        ("path,H,\na.png,yes,note\nb.png,no,note", [3]),
        ("path,H,,\na.png,1,x,y\nb.png,0,x,y", [3, 4]),
        (",path,,H\n0,a.png,x,0\n1,b.png,,1", [3]),
    ],
)
def test_a_column_without_a_header_is_ignored_with_a_note(text, unnamed):
    FILE.write_text(text)

    dataset = load(["H"], False, patient="none")

    assert len(dataset) == 2
    assert notices(dataset)["columns_unnamed"].values == {"columns": unnamed}


@pytest.mark.parametrize("end", ["", ","])
def test_a_blank_last_header_does_not_hide_a_stray_delimiter(end):
    FILE.write_text(
        "name,H,\n" + "".join(f"{row}{end}\n" for row in ("a,1", "b,0", "c,d,1", "e,0"))
    )

    with pytest.raises(InputError, match="rows 4 do not have"):
        read_table(FILE)


def test_a_zip_with_one_table():
    with zipfile.ZipFile(FILE, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("set/train.csv", "__MACOSX/set/._train.csv", "README.txt"):
            archive.writestr(name, "path,H\na.png,1")

    assert read_table(FILE).cells.to_dict("list") == {"path": ["a.png"], "H": ["1"]}
    with zipfile.ZipFile(FILE, "a") as archive:
        archive.writestr("test.csv", "path,H\nb.png,1")
    with pytest.raises(InputError, match=r"holds set/train.csv, test.csv"):
        read_table(FILE)


@pytest.mark.parametrize("settings", [{}, {"path": "image"}, {"path": "id", "where": {"image": 1}}])
@pytest.mark.parametrize("wrap", [bytes, lambda content: {"bytes": content, "path": "a.png"}])
def test_embedded_images_are_never_quoted(wrap, settings):
    images = [wrap(b"\x89PNG" + bytes(range(256)) * 99 + bytes([n])) for n in range(3)]
    pq.write_table(pa.table({"id": list("abc"), "image": images, "H": [1, 0, 0]}), FILE)

    with pytest.raises(InputError, match=r"binary content|never holds") as raised:
        load(["H"], patient="none", **settings)

    assert len(str(raised.value)) < 300
    assert "PNG" not in str(raised.value)
    assert load(["H"], False, patient="image").patients.tolist() == [0, 1, 2]


def test_long_cells_and_headers_are_cut_short():
    long = "word " * 5000
    table = {f"patient id {long}": [1, 2], "H": [long, "1"], "dx": [f"Mass {long}", "Mass"]}

    for findings, settings in (
        (["H"], {"patient": None}),
        ({"H": None, "F": {"column": "dx", "values": "Mass"}}, {}),
        (["H"], {"where": {"H": {"min": 1}}}),
    ):
        with pytest.raises(InputError, match=r"word.{0,5}\.\.\.") as raised:
            load_table(table, findings, **settings)
        assert len(str(raised.value)) < 800


@pytest.mark.parametrize("form", ["text", "list", "struct", "fixed", "delta"])
def test_a_parquet_file_that_expands_is_refused(monkeypatch, form):
    text = "x" * 1000
    value = {"list": [text], "struct": {"a": text}}.get(form, text)
    column = pa.array([value] * 2000, pa.binary(1000) if form == "fixed" else None)
    delta = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    options = delta if form == "delta" else {}
    pq.write_table(pa.table({"report": column}), FILE, row_group_size=1500, **options)

    assert text in read_table(FILE).cells.report.iloc[-1]
    monkeypatch.setattr(limits, "TABLE_BYTES", 1_000_000)
    with pytest.raises(InputError, match="uncompressed, the limit"):
        read_table(FILE)


def test_formatted_empty_cells_in_the_last_column_are_not_expanded():
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (["path", "H"], ["a.png", 1]):
        book.active.append(row)
    for row in range(1, 50):
        book.active.cell(row, 16384).number_format = "0.0"
    book.save(content)
    FILE.write_bytes(content.getvalue())
    sheet = excel._sheets(content.getvalue(), formulas=False)["Sheet"]

    assert max(map(len, excel._stored_cells(sheet))) == 3  # by a private name of openpyxl
    assert read_table(FILE).cells.to_dict("list") == {"path": ["a.png"], "H": ["1"]}


def test_one_row_too_many_is_refused_before_the_rows_are_read(monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 300)
    monkeypatch.setattr(cells, "_CHUNK", 10)
    FILE.write_text("Title\npath,H\n" + "a,1\n" * 300 + ",\n\n")
    assert len(read_table(FILE)) == 300

    # Reading would stop at the open quote first.
    FILE.write_text("path,H\n" + "a,1\n" * 250 + '"a\nb,1\nc",1\n' + "a,1\n" * 50)
    with pytest.raises(InputError, match="over 300 rows"):
        read_table(FILE)


def test_a_pattern_that_backtracks_is_refused(monkeypatch):
    monkeypatch.setattr(listing, "_PATTERN_SECONDS", 0.1)
    table = {"name": ["a" * 60 + "!"] * 2, "H": [1, 0]}

    with pytest.raises(InputError, match=r"pattern '\^\(a\|aa\)\+\$' takes too long"):
        load_table(table, ["H"], patient={"column": "name", "pattern": "^(a|aa)+$"})
    dataset = load_table(table, ["H"], patient={"column": "name", "pattern": r"(?<!b)(a+)(?=!)"})

    np.testing.assert_array_equal(dataset.patient_ids, ["a" * 60] * 2)
