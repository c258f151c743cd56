import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from candor_registry.metric.discordance import discordances
from candor_registry.metric.paired import paired_difference
from candor_registry.metric.score import patient_residuals
from candor_registry.workflows.compare import compare
from tests.vectors import HOSTILE, write_vectors


def edit(file, change):
    result = json.loads(Path(file).read_text())
    change(result["candidates"])
    Path(file).write_text(json.dumps(result))


@pytest.fixture
def evaluate(cli):
    def to_file(file, *candidates, **data):
        flags = write_vectors(**data)
        cli("evaluate", *(f"{name}.npy" for name in candidates), *flags, "--json", file, expect=1)

    return to_file


@pytest.fixture
def ranking(cli):
    def of_one_data_set(*arguments):
        (data,) = cli("compare", *arguments, "--json", "-").json["data_sets"]
        return {row["label"].removesuffix(".npy"): row for row in data["ranking"]}

    return of_one_data_set


def calls(row):
    return {name: each["call"] for name, each in row["against_baseline"].items()}


def test_ranks_and_calls(evaluate, ranking):
    evaluate("a.json", "blind", "good", "twin")

    rows = ranking("a.json")
    assert [row["rank"] for row in rows.values()] == [1, 2, 3]
    assert list(rows)[-1] == "blind"
    assert calls(rows["blind"]) == {"Rare": "worse", "Other": "cannot tell"}
    assert calls(ranking("a.json", "--baseline", "blind.npy")["good"])["Rare"] == "better"
    assert calls(ranking("a.json", "--baseline", "twin.npy")["good"])["Rare"] == "cannot tell"
    assert "secret" not in Path("a.json").read_text()


def test_files_in_another_row_order_give_the_test_on_the_full_arrays(evaluate, ranking):
    evaluate("b.json", "blind", order=np.random.default_rng(1).permutation(240))
    evaluate("a.json", "good")
    table = pd.read_csv("labels.csv")
    labels, groups = table.Other.to_numpy(float), (np.arange(240) // 2, np.zeros(240, int))
    blind, good = (
        patient_residuals(discordances(np.load(file), labels[None], *groups)[0], labels, *groups)
        for file in ("blind.npy", "good.npy")
    )

    found = ranking("a.json", "b.json")["blind"]["against_baseline"]

    exact = paired_difference(found["Other"]["difference"], blind - good, 20)
    assert found["Other"]["p_value"] == pytest.approx(exact.p_value, rel=1e-4)
    assert found["Rare"]["p_holm"] == pytest.approx(2 * found["Rare"]["p_value"])


def test_different_data_makes_a_matrix_and_is_never_paired(cli, evaluate):
    evaluate("a.json", "good", "blind")
    evaluate("b.json", "good", seed=1)  # with the same counts

    done = cli("compare", "a.json", "b.json", "--json", "-")

    first, second = (data["ranking"] for data in done.json["data_sets"])
    assert done.json["matrix"] == {
        "good.npy": {"data 1": first[0]["mean_score"], "data 2": second[0]["mean_score"]},
        "blind.npy": {"data 1": first[1]["mean_score"], "data 2": None},
    }
    assert second[0]["against_baseline"] == {}
    assert "Mean score by data set" in done.err


def as_before_pairing(candidates):
    del candidates[0]["pairing"], candidates[0]["fingerprint"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (as_before_pairing, "holds no pairing data"),
        (lambda found: found[0].update(pairing=found[1]["pairing"]), "other scores"),
        (lambda found: found[0]["findings"]["Rare"].update(score=0.001), "other scores"),
        (lambda found: found[0]["pairing"]["findings"]["Rare"].update(residuals=""), "edited"),
        (lambda found: found[0]["pairing"]["findings"].pop("Rare"), "other findings"),
        (lambda found: found[0]["pairing"].update(schema=2), "Upgrade"),
        (lambda found: found[0].update(pairing=[]), "damaged"),
    ],
)
def test_what_cannot_be_paired_still_ranks_and_says_why(cli, evaluate, ranking, change, reason):
    evaluate("a.json", "good", "blind")
    edit("a.json", change)

    rows = ranking("a.json")

    assert (rows["good"]["rank"], calls(rows["good"]), calls(rows["blind"])) == (1, {}, {})
    assert reason in rows["good"]["unpaired"]
    assert reason in cli("compare", "a.json").out


@pytest.mark.parametrize(("kept", "call"), [(np.sign, None), (np.ones_like, "worse")])
def test_a_collapsed_encoder_is_not_tested_but_a_constant_one_is(cli, ranking, kept, call):
    data = write_vectors()
    np.save("few.npy", kept(np.load("blind.npy")))
    cli("evaluate", "good.npy", "few.npy", *data, "--json", "a.json", expect=1)

    row = ranking("a.json")["few"]

    assert calls(row).get("Rare") == call
    assert call or "same embedding" in row["unpaired"]


def test_few_patients_give_no_call(evaluate, ranking):
    evaluate("a.json", "good", "blind", patients=54)

    found = ranking("a.json")["blind"]["against_baseline"]["Rare"]

    assert (found["call"], found["p_value"], found["difference"] > 0.2) == (
        "cannot tell",
        None,
        True,
    )


def notices(found):
    return [(notice.code, notice.subject, notice.values) for notice in found]


def test_what_limits_a_comparison_is_a_notice_and_plain_text_in_json(cli, evaluate):
    evaluate("a.json", "good", "blind", "twin", patients=54)
    evaluate("b.json", "good", seed=1)
    edit("a.json", lambda found: (found[1]["findings"].pop("Other"), found[2].update(findings={})))

    comparison = compare([Path("a.json"), Path("b.json")], [], "b.json")

    assert notices(comparison.notes) == [("not_compared", "twin.npy", {"file": "a.json"})]
    assert notices(comparison.data_sets[0].notes) == [
        ("findings_differ", None, {"findings": ["Other"]}),
        ("not_tested", None, {"findings": ["Rare"]}),
        ("no_fingerprint", None, {"matched_by": "ids"}),
        ("baseline_replaced", "good.npy", {}),
    ]
    assert cli("compare", "a.json", "--json", "-").json["notes"] == comparison.notes


def test_names_stay_text(cli, evaluate):
    names = [HOSTILE, ">[bold]x"]
    evaluate("a.json", "good", "blind", findings=names)

    shown = cli("compare", "a.json").out

    assert all(name in shown.partition("The mean")[0] for name in names)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("path,label", "not valid JSON"),
        ("[]", "names no format"),
        ('{"schema": 2}', "Upgrade"),
        ('{"schema": 1, "checks": []}', "is damaged (candidates"),
        ('{"schema": 1, "candidates": []}', "no scores to compare"),
    ],
)
def test_a_bad_file_is_named(cli, content, message):
    if content:
        Path("a.json").write_text(content)

    error = cli("compare", "a.json", expect=2).err

    assert message in error
    assert "a.json" in error


def test_slips_lose_nothing(cli, evaluate):
    evaluate("a.json", "good")
    before = Path("a.json").read_text()

    assert "overwrite" in cli("compare", "--json", "a.json", "b.json", expect=2).err
    cli("compare", "--json", "a.json", "--typo", expect=2)
    assert "good.npy" in cli("compare", "a.json", "--baseline", "god.npy", expect=2).err
    assert "--model" in cli("compare", expect=2).err
    assert Path("a.json").read_text() == before


def test_files_need_neither_torch_nor_mlflow(evaluate):
    evaluate("a.json", "good", "blind")
    program = (
        "import sys; from candor_registry.cli.main import run; "
        "print(run(['compare', 'a.json']), {'torch', 'mlflow'} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", program]).endswith(b"0 set()\n")
