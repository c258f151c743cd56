import random
from pathlib import Path

import pytest

from candor_registry import Config, InputError
from candor_registry._utils.yaml_file import as_yaml, read_yaml

FULL = """\
model: chest-encoder
data:
  labels: labels.csv
  images: .
  path: path
  patient: patient_id
  site: [hospital, view]
  uncertain: ignore
  blank: negative
findings:
  Pneumothorax: {gate: true, max_score: 0.45}
  Hernia:
  Severe: {column: grade, values: [3, 4]}
  No: {gate: no}
  007:
candidates:
  - timm/resnet18.a1_in1k
  - {encoder: facebook/dinov2-small, pooling: mean, resize: full}
  - vectors.npy
gate:
  min_patients: 7
"""


def load(text, encoding="utf-8"):
    file = Path("project/candor.yaml")
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode(encoding))
    return Config.load(file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_full_config(encoding):
    config = load(FULL.replace("\n", "\r\n"), encoding)

    assert list(config.findings) == ["Pneumothorax", "Hernia", "Severe", "No", "007"]
    assert config.findings["Severe"].values == ("3", "4")
    assert config.findings["No"].gate is False
    assert (config.data.labels, config.data.images) == (Path("project/labels.csv"), Path("project"))
    assert [candidate.label for candidate in config.candidates] == [
        "timm/resnet18.a1_in1k",
        "facebook/dinov2-small (pooling: mean, resize: full)",
        str(Path("project/vectors.npy")),
    ]
    assert config.gate.given() == {"min_patients": 7}


def test_flags_override_but_keep_the_settings_of_what_they_name():
    config = load(FULL).overridden(
        {
            "data": {"site": ["view"], "labels": "other.csv"},
            "findings": ["pneumothorax", "Mass"],
            "candidates": ["facebook/dinov2-small"],
        }
    )

    assert (config.model, config.data.patient.column) == ("chest-encoder", "patient_id")
    assert (config.data.described()["site"], config.data.labels) == ("view", Path("other.csv"))
    assert {name: each.gate for name, each in config.findings.items()} == {
        "Pneumothorax": True,
        "Mass": None,
    }
    assert [candidate.pooling for candidate in config.candidates] == ["mean"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modle: m", "modle: unknown key. Did you mean 'model'"),
        ("data: {patients: id}", "data.patients: unknown key. Did you mean 'patient'"),
        ("findings: {A: {gated: true}}", "Did you mean 'gate'"),
        ("candidates: [{encoder: a/b, poolng: cls}]", "Did you mean 'pooling'"),
        ("candidates: [{pooling: cls}]", "encoder: this key is required"),
        ("gate: {confidence: 95}", "gate.confidence: should be less than 1, not '95'"),
        ("gate: {max_score: 0.6}", "less than or equal to 0.5"),
        ("gate: {max_score: .nan}", "gate.max_score"),
        ("gate: true", "gate: should be a mapping"),
        ("data: {blank: zero}", "'ignore' or 'negative'"),
        ("findings: [A, a]", "a is named twice"),
        ("findings:\n  A: {gate: true}\n  A:", "line 3 is not valid YAML: 'A' is given twice"),
        ("model: a/b", "cannot name a model"),
        ("model: [m", "not valid YAML"),
        ("model: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("- a", "must hold keys"),
        ("a: &a [*a]", "expands to over"),
        ("a: " + "[" * 40 + "]" * 40, "nested over 32 levels"),
        (f"findings: {list(range(1001))}", "over 1,000, the limit"),
        ("data: {patient: {colum: a}}", "data.patient.colum: unknown key. Did you mean 'column'"),
        ("data: {patient: {column: a, pattern: '('}}", "not a regular expression"),
        ("data: {patient: {column: a, dicom: b}}", "either `column` or `dicom`"),
        ("data: {merge: majority}", "counts readers. Set `reader`"),
        ("data: {join: {table: a.csv}}", "on: this key is required"),
        ("schema: 2\nnew_key: 1", "newer format"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_config_names_the_place_and_the_fix(text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_all_problems_come_at_once():
    with pytest.raises(InputError) as raised:
        load("modle: m\ngate: {min_patients: 1}")

    assert str(raised.value).count("\n  - ") == 2


def test_a_config_from_windows():
    text = "data:\n  labels: data\\größe.csv\n  join: {table: data\\more.csv, on: id}"

    data = load(text, "cp1252").data

    assert data.labels == Path("project/data/größe.csv")
    assert data.join[0].table == Path("project/data/more.csv")


def test_any_text_is_written_as_text():
    rng = random.Random(0)
    pieces = [*"a1 :#,-?[]{}&*!|>'\"%@`\\~=.\n\té\x85", "null", "true", "<<", "1e-3", "007"]
    texts = {"".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(400)} | set(pieces)
    lines = [f"{as_yaml(text)}: {as_yaml({text: [text]})}  # note" for text in texts]
    Path("texts.yaml").write_text("\n".join(lines), encoding="utf-8")

    assert read_yaml(Path("texts.yaml")) == {text: {text: [text]} for text in texts}
