import gzip
import random
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from candor_registry import InputError
from candor_registry.data import limits
from candor_registry.data.tables import excel
from candor_registry.data.tables.table import read_table

TEXTS = [
    "007",
    "1e5",
    "NA",
    "1" * 36,
    "é",
    "a,b",
    "a;b",
    'say "x"',
    "Edema|Mass",
    "['a', 'b']",
    "1",
]
FILE = Path("table")


def write(table, form):
    if form == "xlsx":
        with FILE.open("wb") as file:
            table.to_excel(file, index=False, engine="openpyxl")
    elif form == "parquet":
        table.to_parquet(FILE, index=False)
    elif form == "jsonl":
        table.to_json(FILE, orient="records", lines=True)
    else:
        table.to_csv(FILE, index=False, sep=form)


def workbook(*rows, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(FILE)


@pytest.mark.parametrize("form", [",", ";", "\t", "xlsx", "parquet", "jsonl"])
def test_text_comes_back_as_it_was_written(form):
    for seed in range(8):
        rng = random.Random(seed)
        rows = rng.randint(1, 30)
        table = pd.DataFrame({"id": rng.choices(TEXTS, k=rows)})
        for name in "abcd"[: rng.randint(1, 4)]:
            table[name] = rng.choices([*TEXTS, ""], k=rows)
        write(table, form)
        if seed % 2:
            FILE.write_bytes(gzip.compress(FILE.read_bytes()))

        assert read_table(FILE).cells.to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_titles_and_empty_rows_keep_the_row_numbers(encoding):
    text = "Export, May\r\n\r\npath,patient,Red\r\na.png, é ,1\r\n,,\r\nb.png,x,0\r\n"
    FILE.write_bytes(text.encode(encoding))

    assert read_table(FILE).cells.patient.to_dict() == {4: "é", 6: "x"}


@pytest.mark.parametrize("form", ["xlsx", "parquet", "jsonl"])
def test_typed_values_read_as_in_a_csv(form):
    write(pd.DataFrame({"id": [17, 18], "a": [1.0, np.nan], "b": [True, False]}), form)

    assert read_table(FILE).cells.to_numpy().tolist() == [["17", "1", "True"], ["18", "", "False"]]


@pytest.mark.parametrize("form", [",", "xlsx", "parquet", "jsonl"])
def test_a_damaged_file_is_read_or_refused(form):
    write(pd.DataFrame({"id": TEXTS, "a": 1}), form)
    content, rng, refused = FILE.read_bytes(), random.Random(0), 0
    for _ in range(40):
        place = rng.randrange(len(content))
        FILE.write_bytes(content[:place] + rng.choice([b"", rng.randbytes(3) + content[place:]]))
        try:
            read_table(FILE)
        except InputError as error:
            refused += str(FILE) in str(error)
    assert refused > 5


def test_a_merged_cell_fills_its_rows():
    rows = ["Title"], ["path", "Red", "id"], ["a", 1, 7], ["b", None, 8], ["c", None, 9]
    workbook(*rows, edit=lambda sheet: [sheet.merge_cells(each) for each in ("A1:C1", "B3:B4")])

    assert read_table(FILE).cells.Red.to_dict() == {3: "1", 4: "1", 5: ""}


def test_openpyxl_still_tells_where_a_sheet_lies_in_the_archive():
    workbook(["a"], edit=lambda sheet: sheet.parent.create_sheet("Second").merge_cells("B3:B4"))
    sheets = excel._sheets(FILE.read_bytes(), formulas=False)

    with zipfile.ZipFile(FILE) as archive:
        assert b"B3:B4" in excel._sheet_markup(archive, sheets["Second"])
        assert b"B3:B4" not in excel._sheet_markup(archive, sheets["Sheet"])


def test_a_formula_without_a_result_is_not_an_empty_cell():
    workbook(["path", "Red"], ["a", "=1*1"])

    with pytest.raises(InputError, match="formula in cell B2"):
        read_table(FILE)


def test_one_of_several_sheets_must_be_named():
    workbook(["Notes"])
    book = openpyxl.load_workbook(FILE.rename("book.xlsx"))
    for row in (["path", "Red"], ["a", 1]):
        (book["Labels"] if "Labels" in book else book.create_sheet("Labels")).append(row)
    book.save(FILE)

    with pytest.raises(InputError, match=r"sheets Sheet, Labels.*`sheet`"):
        read_table(FILE)
    assert read_table(FILE, "labels").columns == ["path", "Red"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1}\n{"a": 1, "a": 0}', "line 2 is not JSON Lines: 'a' is given twice"),
        (b'[{"a": 1}]', "one JSON object on each line"),
        ("a,b\né,1\n".encode() + "é,0".encode("cp1252"), "mixes UTF-8"),
        (b'a,b\n"x,1\ny,0\n"z",1', "quote opened in row 2"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
    ],
)
def test_what_is_refused(content, message):
    FILE.write_bytes(content)

    with pytest.raises(InputError, match=message):
        read_table(FILE)


@pytest.mark.parametrize("form", [",", "xlsx", "parquet", "jsonl"])
@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CELLS", "TABLE_BYTES"])
def test_limits(monkeypatch, form, limit):
    write(pd.DataFrame(np.ones((6, 6), int), columns=list("abcdef")), form)
    monkeypatch.setattr(limits, limit, 5)

    with pytest.raises(InputError, match="the limit"):
        read_table(FILE)


def test_the_size_limit_holds_after_decompression(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 10_000)
    FILE.write_bytes(gzip.compress(b"a,b\n" * 10_000))
    with pytest.raises(InputError, match="uncompressed, the limit"):
        read_table(FILE)

    with zipfile.ZipFile("huge.npz", "w") as archive:
        for name, shape in (("images.npy", (10**6, 1024, 1024)), ("labels.npy", (10**6,))):
            with archive.open(name, "w") as member:
                header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="16 GB uncompressed"):
        read_table(Path("huge.npz"))
