import hashlib
import random
from datetime import date

import pytest
from markdown_it import MarkdownIt

from candor_registry.gate.decision import decide
from candor_registry.registry.pages import marked_part
from candor_registry.registry.pages.judged_version import JudgedVersion
from candor_registry.registry.pages.model_description import model_lines
from tests.gate import builders
from tests.registry.pages.support import clock_moved, description_of

FIRST_FORMAT = "Passes the CANDOR gate. Mean score 0.300.\n\n| Finding |\n|:--|\n| A |"
FIRST_SEAL = (
    "\n\n[candor-registry]: #summary-1-" + hashlib.sha256(FIRST_FORMAT.encode()).hexdigest()[:12]
)


def saying(verdict):
    return lambda day: [verdict, "", f"Judged on {day} under policy 1.", "", "| a |", "|:--|"]


@pytest.mark.parametrize("seed", range(20))
def test_peoples_lines_are_kept_wherever_they_typed_them(seed):
    rng = random.Random(seed)
    lines = marked_part.updated(None, saying("Pass")).splitlines()
    for note in ("Checked by QA.", "  indented *text*", "|:--|"):
        lines.insert(rng.randint(0, len(lines)), note)
    typed = [line for line in lines if line.startswith(("Checked", "  "))]

    text = marked_part.updated(rng.choice(["\n", "\r\n"]).join(lines), saying("Blocked"))

    ours, _, theirs = text.partition("[candor-registry]")
    assert ours.startswith("Blocked\n")
    assert [line for line in theirs.splitlines() if line in typed] == typed
    assert (text.count("Pass"), theirs.count("|:--|")) == (0, 1)
    assert marked_part.updated(text, saying("Blocked")) is None


@pytest.mark.parametrize(
    ("stored", "kept"),
    [
        (FIRST_FORMAT + FIRST_SEAL, ""),
        (f"Mine.\n{FIRST_FORMAT}{FIRST_SEAL}", "Mine."),
        (f"{FIRST_FORMAT}{FIRST_SEAL}\nMine.", "Mine."),
        (f"{FIRST_FORMAT}\n\nMine.{FIRST_SEAL}", "Mine."),
        (FIRST_FORMAT.replace("\n\n", "\nMine.\n\n") + FIRST_SEAL, "Mine."),
    ],
)
def test_the_first_releases_summary_is_replaced(stored, kept):
    fresh = marked_part.updated(None, saying("Blocked"))

    assert marked_part.updated(stored, saying("Blocked")) == f"{fresh}\n\n{kept}".strip()


def test_typing_on_the_last_line_does_not_keep_the_old_verdict():
    typed = marked_part.updated(None, saying("Pass")) + " Checked."

    fresh = marked_part.updated(None, saying("Blocked"))
    assert marked_part.updated(typed, saying("Blocked")) == f"{fresh}\n\nChecked."


def test_one_that_was_reworded_is_kept_and_called_out_of_date():
    edited = FIRST_FORMAT.replace("Passes", "Just passes")

    text = marked_part.updated(edited + FIRST_SEAL, saying("Blocked"))

    assert text.endswith(f"is not kept up to date.**\n\n{edited}")


def test_a_later_releases_part_is_left_alone():
    assert marked_part.updated("New.\n\n[candor-registry]: #summary-3-ab", saying("Pass")) is None


def test_the_date_changes_only_with_the_rest():
    with clock_moved(-3) as then:
        text = marked_part.updated(None, saying("Pass"))

    assert marked_part.updated(text, saying("Pass")) is None
    assert str(then) not in marked_part.updated(text, saying("Blocked"))


@pytest.mark.parametrize("theirs", [0, 1000, 4700, 5000])
def test_it_fits_into_postgresql_and_cuts_only_our_part(theirs):
    names = {f"<{index}>" * 9: {} for index in range(200)}
    ours = description_of(decide(builders.policy(names), builders.record(names, files=None)))
    lines = ours.splitlines()[:-1]

    text = marked_part.updated(f"{ours}\n{'x' * theirs}", lambda day: lines * 2)

    assert len(text) <= 5000
    assert text.endswith("x" * theirs)
    assert ("The rest does not fit" in text) == text.startswith("Pass, mean") == (theirs < 5000)


def table(*scores, findings=("A",)):
    """Render versions with these scores. A tuple adds a waiver, and version 99 has an alias."""
    policy, versions = builders.policy({name: {} for name in findings}), []
    for number, score in enumerate(scores, 1):
        waivers = [builders.waiver(None)] if isinstance(score, tuple) else []
        given = {name: {"score": score[0] if waivers else score} for name in findings}
        record = builders.record(given, encoder=f"<b>e{number}|")
        decision = decide(policy, record, waivers, location=builders.FILES.location)
        aliases = ["champion"] if number == 99 else []
        versions.append(JudgedVersion(str(number), decision, {}, None, "", None, aliases, False))
    text = marked_part.sealed([*model_lines("m", versions, date(2030, 1, 1))])
    return MarkdownIt("gfm-like", {"linkify": False}).render(text)


@pytest.mark.parametrize(
    ("scores", "opening", "order"),
    [
        (
            (0.6, 0.3, 0.2, (0.48,)),
            "Of the 2 versions that pass the CANDOR gate, version 3",
            "3241",
        ),
        ((0.48, (0.6,)), "No version passes the CANDOR gate without a waiver.", "21"),
        ((0.6, 0.48), "No version passes the CANDOR gate.", "21"),
    ],
)
def test_passes_rank_first_then_waivers_then_blocks(scores, opening, order):
    html = table(*scores)

    assert html.startswith(f"<p><strong>{opening}")
    rows = html.partition("<tbody>")[2]
    assert "".join(part[0] for part in rows.split("&lt;b&gt;e")[1:]) == order
    assert "<b>" not in html


def test_many_findings_share_a_cell_and_many_versions_are_counted():
    html = table(*[0.3] * 20, findings=[f"Finding {number}" for number in range(14)])

    assert html.count("</th>") == 5
    assert html.count("and 9 more") == 15
    assert "Not shown here: 5 more versions." in html


def test_long_rows_make_room_for_a_version_in_use():
    html = table(*[0.3] * 99, findings=[f"A finding with a long name {n}" for n in range(5)])

    assert "99 @champion" in html
    assert "The rest does not fit" not in html
    assert f"Not shown here: {100 - html.count('<tr>')} more versions." in html
