"""Patients who share a bag count as one beyond the score."""

from pathlib import Path

import pytest

from tests.embedding.features import support


@pytest.fixture
def copied():
    """Noise, with each slide again under another patient. Returns the flags that score it."""
    table, bags = support.slides(80, shift=0)
    ids = list(bags)
    support.parquet(bags, "apart.parquet")
    support.parquet({name: bags[ids[n % 40]] for n, name in enumerate(ids)}, "copied.parquet")
    table.assign(owner=[f"p{n % 40}" for n in range(80)]).to_csv("labels.csv", index=False)
    Path("candor.yaml").write_text("data: {labels: labels.csv}\nfindings: [Tumour]")
    return ["--key", "slide_id", "--json", "-"]


@pytest.mark.slow
def test_diagnose_tests_its_heads_on_one_case_of_each_such_patient(cli, copied):
    files = "copied.parquet", "apart.parquet"
    result = cli("diagnose", *files, "--patient", "patient_id", *copied).json

    selections = [
        each["findings"]["Tumour"]["diagnosis"]["selection"] for each in result["candidates"]
    ]
    assert [each["positives"] for each in selections] == [10, 20]


def test_compare_pairs_them_as_one_patient(cli, copied):
    def difference(patient):
        both = ["--aggregate", "mean", "--aggregate", "max", "--patient", patient]
        Path("r.json").write_text(cli("evaluate", "copied.parquet", *both, *copied, expect=1).out)
        return cli("compare", "r.json", "--json", "-").json

    assert difference("patient_id") == difference("owner")
