"""How cells become labels, and that the advice for each kind of odd cell works."""

import random
import re

import pandas as pd
import pytest
import yaml

from candor_registry import InputError
from candor_registry.data.labels.parsing import LABELS, Meaning, read_labels
from candor_registry.data.settings import DataSettings, FindingSource
from tests.data.support import counts, load_table, notices


def read(cells, values=None, negative=None, **settings):
    """One letter a cell: + - ? for the labels, and ! where the run stops."""
    source = FindingSource(values=values, negative=negative)
    labels = read_labels(pd.Series(cells, dtype=object), source, DataSettings(**settings))
    return "".join("+-?!!!!"[each] for each in labels.by_row)


@pytest.mark.parametrize(
    "pair", ["Y N", "present ABSENT", "Positive Negative", "pos neg", "Checked Unchecked", "T F"]
)
def test_words_for_yes_and_no(pair):
    assert read(pair.split()) == "+-"


@pytest.mark.parametrize("mark", ["NA", "N/A", "nan", "?", "todo", "Not graded", "#N/A", "['nan']"])
def test_a_mark_stops_the_run_until_it_is_listed(mark):
    assert read(["Mass", "Edema", mark], ["Mass"]) == "+-!"
    assert read(["1", "0", mark]) == "+-!"
    assert read(["Mass", "Edema", mark], ["Mass"], unknown=mark.upper()) == "+-?"


@pytest.mark.parametrize(
    "cell",
    [
        "Edema Mass", "Edema_Mass", "Edema-Mass", "Edema: mass", "Edema and Mass", "non-Mass",
        'c("Edema", "Mass")', "{Edema,Mass}", "[Edema Mass]", '{"Edema": 1, "Mass": 0}',
    ],
)  # fmt: skip
def test_a_value_that_is_a_word_of_a_cell_stops_the_run(cell):
    assert read(["Mass", "Massive", cell], ["Mass"]) == "+-!"


@pytest.mark.parametrize(
    ("value", "cell"),
    [("3", "3.5"), ("3", "-3"), ("HER2+", "HER2-"), ("<50", ">50"), ("a", "['atypical a']")],
)
def test_what_only_resembles_a_value_is_negative(value, cell):
    assert read([value, cell], [value]) == "+-"


def test_a_separator_does_not_settle_a_second_one_or_a_value_that_it_cuts():
    assert (
        read(["Edema;Mass", "Edema", "Edema, Mass", "Mass, old"], ["Mass"], separator=";") == "+-!-"
    )
    assert read(["Big Mass", "Big Mass Edema"], ["Big Mass"], separator=" ") == "+!"


@pytest.mark.parametrize(
    "form",
    [
        '{{"choices": ["Edema", "{}"]}}',
        "{{'choices': ['{}']}}",
        '[{{"x": 3, "text": "Mass", "rectanglelabels": ["{}"]}}]',
        '[{{"taxonomy": [["Lung", "{}"]]}}]',
        "[['Edema'], ['{}']]",
        "('Edema', '{}')",
    ],
)
def test_nested_lists(form):
    assert (
        read([form.format("Mass"), form.format("old Mass"), '{"choices": []}'], ["Mass"]) == "+--"
    )


@pytest.mark.parametrize("form", ["['{}']", '{{"choices": ["{}"]}}'])
def test_known_values_within_one_item_of_a_list_stop_the_run(form):
    cells = [form.format(each) for each in ("Mass", "Edema", "Edema, Mass", "Mass, old")]

    assert read(cells, ["Mass"]) == "+-!-"
    assert read(cells, ["Mass", "Edema, Mass"]) == "+-+-"
    assert read(cells, ["Mass"], ["Edema", "Edema, Mass"]) == "+--?"


@pytest.mark.parametrize(
    "form",
    [
        *("[{}, {}, {}]", "[{}.0 {}.0 {}.0]", "{}|{}|{}", "[{}. {}. {}.]", "({}, {}, {})"),
        *("tensor([{}., {}., {}.])", "array([{}, {}, {}], dtype=int8)"),
    ],
)
def test_the_values_of_a_one_hot_list_are_its_places(form):
    cells = [form.format(*row) for row in ("100", "010", "011", (0, -1, 0))]

    assert [read(cells, [place]) for place in range(3)] == ["+---", "-++?", "--+-"]


def test_a_one_hot_column_takes_negative_and_is_pointed_out():
    table = {"t": ["[1, 0, 0]", "[0, 1, 0]", "[0, 0, 1]", "[0, 0, 0]"]}

    dataset = load_table(table, {"F": {"column": "t", "values": 0, "negative": 1}})

    assert counts(dataset) == {"F": (1, 1, 2)}
    assert notices(dataset)["one_hot_lists"].subject == "t"


def test_another_spelling_of_a_value_is_pointed_out():
    table = {"n": range(5), "dx": ["Nodule", "Nodules|Mass", "Mass", "Grade 1", "Grade 2"]}

    def similar(*values):
        dataset = load_table(table, {"F": {"column": "dx", "values": values}})
        return [note.values for note in dataset.notes]

    assert similar("Nodule") == [{"similar": ["nodules"]}]
    assert similar("Nodule", "Nodules", "Grade 1") == []


def test_a_one_hot_list_of_another_length_stops_the_run():
    assert read(["[1, 0, 0]", "[0, 1, 0]"] * 5 + ["[0, 1]"], [1]) == "-+" * 5 + "!"


def test_with_negative_any_other_value_is_unknown():
    cells = ["COVID", "No Finding", "SARS", "non-COVID", "No Finding|SARS", "", "NA", "SARS|COVID"]

    assert read(cells, ["COVID"], ["no finding"]) == "+-?????+"
    assert read(cells, ["COVID"], ["non-COVID", "NA"], blank="negative") == "+??-?--+"


@pytest.mark.parametrize("odd", ["NA", "?", "-", "null", "maybe", "yes, sure", "#N/A", "9"])
def test_the_advised_unknown_works_as_it_is_printed(odd):
    table = {"H": ["1", "0", "0", odd]}

    with pytest.raises(InputError, match="in row 5") as raised:
        load_table(table, ["H"])
    dataset = load_table(
        table, ["H"], **yaml.safe_load(re.search("`(unknown.*?)`", str(raised.value))[1])
    )

    assert counts(dataset) == {"H": (1, 2, 1)}
    assert notices(dataset)["labels_unknown"].values == {"counts": {"H": 1}}


@pytest.mark.parametrize("mark", [" ", ";", "/", "\n", "\t", ":", "_", "-"])
def test_the_advised_separator_works_as_it_is_printed(mark):
    table = {"id": list("abcd"), "Target": ["3", f"3{mark}1", f"5{mark}1", "1"]}
    findings = {"F": {"column": "Target", "values": 3}}

    with pytest.raises(InputError, match="in row 3") as raised:
        load_table(table, findings)
    advised = yaml.safe_load(re.search('data.separator to (".*?")', str(raised.value))[1])

    assert counts(load_table(table, findings, separator=advised)) == {"F": (2, 2, 0)}


def test_each_way_to_settle_a_cell_that_is_one_value():
    table, covid = {"dx": ["COVID", "non-COVID", "Normal"]}, {"column": "dx", "values": "COVID"}

    with pytest.raises(InputError, match=r"`values` or `negative` of F, or set data.separator to"):
        load_table(table, {"F": covid})
    settled = load_table(table, {"F": covid}, separator="|")
    listed = load_table(table, {"F": {**covid, "negative": ["non-COVID", "Normal", "SARS"]}})

    assert counts(settled) == counts(listed) == {"F": (1, 2, 0)}
    assert notices(settled)["partial_matches"].values == {"counts": {"F": 1}}
    assert {code: each.values for code, each in notices(listed).items()} == {
        "values_absent": {"absent": ["SARS"]}
    }


@pytest.mark.parametrize(
    ("cells", "advice", "values"),
    [
        (["x", "", ""], r"`values: \[x\]`, with `blank: negative`", "x"),
        (["2", "1", "1"], r"`values: \['1'\]` or `values: \['2'\]`", "2"),
    ],
)
def test_ticks_and_codes_are_named_with_the_values_to_set(cells, advice, values):
    table = {"id": list("abc"), "H": cells}

    with pytest.raises(InputError, match=advice):
        load_table(table, ["H"])

    assert counts(load_table(table, {"H": {"values": values}}, blank="negative")) == {
        "H": (1, 2, 0)
    }


@pytest.mark.parametrize(
    ("finding", "message"),
    [
        ({"negative": "b"}, "list its positive values under `values`"),
        ({"values": "a", "negative": ["A", "b"]}, "A in both"),
        ({"values": "a", "negative": "c"}, "never holds c. Check the `negative` of H"),
    ],
)
def test_a_faulty_definition(finding, message):
    with pytest.raises(InputError, match=message):
        load_table({"H": ["a", "b"]}, {"H": finding})


MARKS = ["NA", "n/a", "?", "nan", "todo", "-", "unknown", "NULL"]
SPELLINGS = [("1", "0"), ("1.0", "0.0"), ("Y", "n"), ("TRUE", "False"), ("Present", "absent")]
CLASSES = ["Mass", "Edema", "Pleural Effusion", "7", "17"]
LISTS = [
    *(mark.join for mark in ("|", "; ", ",", " ", "/", " + ", "\n", "_", " and ")),
    repr,
    lambda items: repr({"choices": items}),
    lambda items: f"[{' '.join(map(repr, items))}]",
]


def generated(rng):
    """A column, its finding and settings, and each row's label by the generator's own count."""
    wanted, (yes, no) = rng.choice([None, *CLASSES]), rng.choice(SPELLINGS)
    joins, marks = rng.sample(LISTS, rng.randint(1, 2)), rng.sample(MARKS, rng.randint(0, 2))
    settings = {"unknown": marks[: rng.randint(0, 2)], "blank": rng.choice([None, "ignore"])}
    if rng.random() < 0.3:
        settings["separator"] = rng.choice("|;, ")
    cells, truth = [], []
    for _ in range(25):
        items = rng.sample(CLASSES, rng.choice([1, 1, 2, 3]))
        if rng.random() < 0.1:
            cell, label = rng.choice([*marks, "", "-1"]), Meaning.UNKNOWN
        elif wanted:
            cell, label = rng.choice(joins)(items), LABELS[wanted not in items]
        else:
            cell, label = rng.choice([(yes, Meaning.POSITIVE), (no, Meaning.NEGATIVE)])
        cells.append(cell)
        truth.append(label)
    return cells, FindingSource(values=wanted and [wanted]), DataSettings(**settings), truth


def test_labels_never_differ_from_a_plain_count_in_silence():
    outcomes = []
    for seed in range(600):
        cells, source, settings, truth = generated(random.Random(seed))

        labels = read_labels(pd.Series(cells, dtype=object), source, settings)

        wrong = int((labels.by_row != truth).sum())
        if labels.by_row.max() > Meaning.UNKNOWN:
            outcomes.append("stops")
        elif wrong:  # only where the user set the wrong separator, and a notice counts each row
            assert "separator" in settings.model_fields_set, seed
            assert labels.partial_rows == wrong, seed
        else:
            outcomes.append("equal")
    assert min(outcomes.count("stops"), outcomes.count("equal")) > 100


@pytest.mark.parametrize("seed", range(8))
def test_all_finds_what_a_plain_count_does_or_stops(seed):
    rng = random.Random(seed)
    table, truth, used = {"patient": range(40)}, {}, set()
    for name in "ABC":
        (yes, no), mark = rng.choice(SPELLINGS), rng.choice(MARKS)
        truth[name] = rng.randint(1, 9), rng.randint(1, 9)
        unknown = 40 - sum(truth[name])
        table[name] = rng.sample([yes, no, mark], 40, counts=[*truth[name], unknown])
        truth[name] += (unknown,)
        used.add(mark)

    if seed % 2:
        with pytest.raises(InputError, match="`unknown"):
            load_table(table, "all", patient="patient", unknown=sorted(used)[1:])
    else:
        assert counts(load_table(table, "all", patient="patient", unknown=sorted(used))) == truth
