"""One case of each kind of input that once crashed a reader or was believed."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from candor_registry import Config, InputError
from candor_registry._utils.stored_json import BadDocumentError, NewerFormatError
from candor_registry.comparison import result_files
from candor_registry.data.images.stored_decoding import read_decoding
from candor_registry.data.tables.table import read_table
from candor_registry.encoders.package import read_package
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.keys import load_public_keys
from candor_registry.gate.signing.trust import Signer, Trust
from candor_registry.gate.stored import StoredVersion, judge
from tests.formats.frozen import FIRST
from tests.fuzz.mutations import with_value
from tests.gate.builders import FILES, policy, record, waiver

FILE = Path("input")
GOOD = {Record: record({"A": {"score": 0.6}}), Policy: policy(), Waiver: waiver()}


def short(value):
    return ascii(value)[:24]


@pytest.mark.parametrize(
    ("kind", "place", "text", "message"),
    [
        (Record, "findings.A.score", '0.6,"score":0.6', "given twice"),
        (Record, "findings.A.score", "false", "valid number"),
        (Record, "findings.A.score", '"0.6"', "valid number"),
        (Record, "findings.A.score", "0.1", "contradict"),
        (Record, "findings.A.positive_rate", "null", "contradict"),
        (Record, "findings.A.positive_patients", "21", "contradict"),
        (Record, "parameters", "9" * 400, "parameters"),
        (Record, "scored_at", '"9999-12-31T23:59:59.999999Z"', "scored_at"),
        (Record, "settings.a", "[" * 70 + "]" * 70, "nested over 64"),
        (Record, "schema", "9" * 400, "no format version"),
        (Policy, "rule.min_patients", '"3"', "valid integer"),
        (Policy, "rule", "{}", "has lost"),
        (Policy, "serial", "9" * 400, "serial"),
        (Waiver, "until", "253402214400", "valid date"),
    ],
    ids=short,
)
def test_a_damaged_document(kind, place, text, message):
    with pytest.raises(BadDocumentError, match=f"damaged.*{message}"):
        kind.parse(with_value(GOOD[kind].fields(), place.split("."), text))


def test_a_waiver_that_lost_its_finding_does_not_waive_the_version():
    whole = Signer().dump(waiver(None))

    def judged(key):
        return judge(policy(), StoredVersion(FILES.location, {key: whole}), Trust())

    assert judged(tags.WAIVER).passed
    assert not judged(tags.waiver_tag("A")).passed
    assert "is ignored" in judged(tags.waiver_tag("A")).notes[0]


@pytest.mark.parametrize(
    ("file", "key", "text", "error"),
    [
        ("decoding.json", "frame", "0", BadDocumentError),
        ("decoding.json", "bits", '"12"', BadDocumentError),
        ("decoding.json", "bits", None, BadDocumentError),
        ("decoding.json", "schema", "NaN", BadDocumentError),
        ("decoding.json", "schema", "3", NewerFormatError),
        ("encoder.json", "encoder", "[]", BadDocumentError),
        ("encoder.json", "settings", "[" * 3000 + "]" * 3000, BadDocumentError),
        ("encoder.json", "schema", "2", NewerFormatError),
    ],
    ids=short,
)
def test_a_logged_models_own_files(file, key, text, error):
    folder = shutil.copytree(FIRST / "model/data/encoder", Path("encoder"))
    (folder / file).write_text(with_value(json.loads((folder / file).read_text()), [key], text))

    with pytest.raises(error, match=f"model's {file} is"):
        (read_decoding if file == "decoding.json" else read_package)(folder)


def test_a_logged_model_without_its_weights():
    with pytest.raises(BadDocumentError, match="lacks the weights"):
        read_package(FIRST / "model/data/encoder")


def test_huge_files_are_not_read():
    with FILE.open("wb") as file:
        file.truncate(1 << 30)

    with pytest.raises(InputError, match="over 256 MB"):
        result_files.read_result_files([FILE])
    with pytest.raises(InputError, match="over 1 MB"):
        load_public_keys(str(FILE), "KEYS")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"\nmodel: {value}", "line 2 is not valid YAML")
            for value in (
                *("!!float x", "!!bool x", "!!int ''", "!!timestamp x", "!!map [a]", "!!set x"),
                *('"a\\0b"', '"\\ud800"'),
            )
        ),
        ('model: "\\U99999999"', "not readable"),
        ("schema: '2'", "schema: should be"),
        ("data: {labels: ~nobody-here/x}", "unknown user"),
        ("candidates: ~nobody-here/x", "unknown user"),
        ("data: {patient: {column: a, pattern: 'a{99999999999}'}}", "not a regular expression"),
        (f"data: {{patient: {{column: a, pattern: {'(' * 2000}}}}}", "not a regular expression"),
    ],
    ids=short,
)
def test_a_config(text, message):
    FILE.write_text(text)

    with pytest.raises(InputError, match=message):
        Config.load(FILE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
def test_keys_configs_and_tables_take_the_same_encodings(encoding):
    def saved(text):
        FILE.write_bytes(text.encode(encoding))
        return FILE

    keys = "# Jörg\r\n" + (FIRST / "candor.pub").read_text()

    assert len(load_public_keys(str(saved(keys)), "KEYS")) == 2
    assert Config.load(saved("model: Größe\r\n")).model == "Größe"
    assert read_table(saved("path,Größe\r\na,1\r\n")).columns == ["path", "Größe"]


def test_a_huge_header_is_not_quoted_whole():
    FILE.write_text(f"path,{'x' * 9000}\na,1\n")

    with pytest.raises(InputError, match=r"The columns are: path, x{80}\.{4}$"):
        read_table(FILE).column("Red", "a finding")


def test_deep_lists_and_lone_surrogates_in_json_lines():
    deep = "[" * 70 + "]" * 70
    FILE.write_text(f'{{"a": {deep}, "\\ud800": "\\ud801", "file": "\\udce9.png"}}')

    (cells,) = read_table(FILE).cells.to_dict("records")

    assert len(cells.pop("a")) < 200
    assert cells == {"\\ud800": "\\ud801", "file": "\udce9.png"}


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**31 - 1], pa.date32()),
        pa.array([2**62], pa.timestamp("ms")),
        pa.StructArray.from_arrays([pa.array([1])] * 2, ["a", "a"]),
    ],
    ids=["date", "time", "struct"],
)
def test_a_parquet_column_that_python_cannot_hold(column):
    pq.write_table(pa.table({"path": ["a"], "odd": column}), FILE)

    with pytest.raises(InputError, match="column 'odd' cannot be read"):
        read_table(FILE)
