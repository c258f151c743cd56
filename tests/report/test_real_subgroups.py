"""Real embeddings of chest X-rays, made blind for women by shuffling theirs among them."""

import json
from pathlib import Path
from xml.etree import ElementTree as Xml

import numpy as np
import pandas as pd
import pytest
import yaml

from tests.shared_data import shared

pytestmark = pytest.mark.slow

WHERE = "Emphysema in sex=F"


@pytest.fixture
def configure():
    labels = shared("data/nih_cxr/labels.csv")
    vectors = np.load(shared("reference/nih_cxr.dinov2-small.npy"))
    np.save("real.npy", vectors)
    women = np.flatnonzero(pd.read_csv(labels).sex == "F")
    vectors[women] = vectors[np.random.default_rng(0).permutation(women)]
    np.save("shuffled.npy", vectors)

    def write(rule):
        subgroups = {"sex": "sex", "age": {"bins": [40, 65]}}
        config = {
            "data": {"labels": str(labels), "patient": "patient_id", "subgroups": subgroups},
            "findings": ["Emphysema"],
            "gate": {"subgroups": rule},
        }
        Path("candor.yaml").write_text(yaml.safe_dump(config))

    return write


def test_the_women_are_named_in_each_output_and_block(configure, cli, monkeypatch):
    configure("none_failed")
    cli("evaluate", "real.npy", "--json", "real.json")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    files = {"--json": "r.json", "--junit": "r.xml", "--markdown": "r.md", "--html": "r.html"}

    run = cli("evaluate", "shuffled.npy", *(w for pair in files.items() for w in pair), expect=1)

    finding = json.loads(Path("r.json").read_text())["candidates"][0]["findings"]["Emphysema"]
    by_sex = {value: each["status"] for value, each in finding["subgroups"]["sex"].items()}
    assert (finding["status"], by_sex) == ("supported", {"F": "failed", "M": "supported"})
    assert f"::error title=CANDOR blocked%3A shuffled.npy::{WHERE} scores" in run.out + run.err
    for text in (run.out, *(Path(name).read_text() for name in ("r.md", "summary.md", "r.html"))):
        assert f"Blocked by {WHERE}." in text
        assert "By age" in text
        assert f"{finding['subgroups']['age']['65 and over']['upper']:.3f}" in text
    assert [case.get("name") for case in Xml.parse("r.xml").findall(".//failure/..")] == [WHERE]
    assert f"shuffled.npy is blocked by {WHERE}." in cli("compare", "real.json", "r.json").out


def test_without_a_rule_they_pass_with_a_caveat_that_names_them(configure, cli):
    configure("report")

    run = cli("evaluate", "shuffled.npy")

    assert f"`weak_subgroup`: A gated finding fails in a subgroup: {WHERE}" in run.out
    assert "but not in every subgroup" in run.out
