import json
from pathlib import Path

import pytest

from candor_registry.report.html.validation import row_ranges
from tests.data.support import load
from tests.report.html.test_evaluation import saved, text_of


def with_suite(study, *expectations):
    entries = [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in expectations]
    Path("suite.json").write_text(json.dumps({"name": "ours", "expectations": entries}))
    study.configure(data={"labels": "labels.csv", "patient": "patient_id", "suite": "suite.json"})


def test_all_findings_keep_the_settings_of_those_in_the_config(cli, study):
    study.save(study.table.assign(sex=1, grade=[2, 0, 1] * 32))
    study.configure(findings={"blue": {"gate": True}, "High": {"column": "grade", "values": 2}})

    found = cli("validate", "--finding", "all", "--json", "-").json

    assert list(found["findings"]) == [
        "Red",
        "blue",
        "Hidden",
        *(f"grade {n}" for n in "012"),
        "High",
    ]
    assert found["findings"]["blue"]["gated"]
    assert found["findings"]["Red"] == {
        "positives": 8,
        "negatives": 88,
        "prevalence": pytest.approx(1 / 12),
        "positive_patients": 8,
        "negative_patients": 48,
        "sites": 1,
        "share_left_out": 0,
        "gated": True,
        "too_few": False,
    }


def test_all_does_not_pass_over_a_column_with_a_typo(cli, study):
    study.save(study.table.assign(Blue=["O", *study.table.Blue[1:]]))

    assert "'Blue' holds 'O' in row 2" in cli("validate", "--finding", "all", expect=2).err


def test_all_values_of_a_named_column(study):
    study.save(study.table.assign(notes=["Mass|Edema", "No Finding"] * 48))

    assert list(load({"all": {"column": "notes"}}, needs_images=False).labels) == ["Edema", "Mass"]


def test_a_suite_of_ones_own_and_its_page(cli, study):
    hostile = "<script>alert(1)</script> $x {{7*7}}"
    study.save(study.table.assign(**{hostile: [30, 31, 200, *[40] * 93]}))
    with_suite(
        study,
        ("column_values_to_be_between", {"column": hostile, "max_value": 120}),
        ("column_values_to_be_in_set", {"column": "PATIENT_ID", "value_set": ["<b>", "secret"]}),
        ("table_row_count_to_be_between", {"min_value": 100}),
        ("column_values_to_be_between", {"column": "path", "max_value": 1}),
        ("column_values_to_not_be_null", {"column": "Red"}),
    )

    finished = cli("validate", "--html", "out/checks.html", expect=2)

    assert "(expect_column_values_to_be_between) fails in row 4." in finished.err
    assert "fails: it finds 96" in finished.err
    assert "could not run" in finished.err
    assert "expectation 5" not in finished.err
    page = Path("out/checks.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "less than or equal to 120" in page
    assert "It fails in row 4. Correct the label file" in page
    assert not any(each in page for each in ("<script", "<b>", "secret", "http:", "https:"))
    assert "secret" not in finished.err


def test_a_wrong_suite_leaves_no_stale_report(cli, study):
    with_suite(study, ("nothing", {}), ("column_values_to_not_be_null", {"column": "Rde"}))
    Path("checks.html").write_text("Succeeded")

    finished = cli("validate", "--html", "checks.html", "--json", "-", expect=2)

    assert "Expectation 1: " in finished.json["error"]["message"]
    assert "Expectation 2: There is no column 'Rde'" in finished.err
    assert "Succeeded" not in Path("checks.html").read_text()


def test_the_page_opens_with_each_failure_its_rows_and_its_remedy_but_no_cell(cli, study):
    table = study.table.astype(str)
    table.loc[1, "path"] = "images/secret-name.png"
    Path(table.path[2]).write_text("secret")
    table.loc[3, "Red"] = "secret remark"
    table.loc[[*range(10, 20), 30], "patient_id"] = ""
    study.save(table)

    assert "secret remark" in cli("validate", "--html", "checks.html", expect=2).err

    page = saved("checks.html")
    failures, _, folded = text_of(page).partition("checks passed")
    for words in (
        "The data cannot be used yet 3 of",
        "The file is missing in row 3. The file cannot be read as an image in row 4.",
        "skip: bad_image",
        "'Red' holds a value that is not a known label in row 5. Correct those cells",
        "All 11 rows of the label file 12 to 21, 32",
    ):
        assert words in failures
    assert ("listed once" in failures, "listed once" in folded) == (False, True)
    assert not any(each in page for each in ("secret", ".png", "`", "<details open", "<a "))


def test_data_that_is_refused_after_its_checks_does_not_look_valid(cli, study):
    study.configure(findings={"Odd": {"column": "Red", "values": "7"}})

    assert "never holds 7" in cli("validate", "--html", "checks.html", expect=2).err

    assert "The data was not accepted None of the checks" in text_of(saved("checks.html"))


@pytest.mark.parametrize(
    ("min_patients", "tone", "words"),
    [(5, "pass", "pass every check Checked"), (9, "blocked", "so no encoder can pass: Red")],
)
def test_the_page_of_valid_data_says_what_is_unchecked_or_too_few(
    cli, study, min_patients, tone, words
):
    study.configure(gate={"min_patients": min_patients})

    cli("validate", "--no-images", "--html", "checks.html")

    page = saved("checks.html")
    assert f'class="banner {tone}"' in page
    assert words in text_of(page)
    assert "No image was read" in page


def test_rows_are_listed_as_ranges_up_to_a_limit():
    assert row_ranges([9, 2, 3, 5, 6, 7, 7]) == "2, 3, 5 to 7, 9"
    assert row_ranges(range(0, 1006, 2)).endswith(", 998 and 3 more")
