"""A result as JUnit XML: a test case per finding and gated subgroup, and a skipped one per caveat.

It holds a failure or an error exactly when the command's exit code is not 0.
"""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree as Xml

from candor_registry.errors import printable
from candor_registry.gate.caveats import Caveat
from candor_registry.gate.finding_rule import JudgedScore
from candor_registry.gate.schema.documents import Scope
from candor_registry.gate.scoped_reasons import blocking_scopes, split_reasons
from candor_registry.report.wording import (
    number,
    own_caveats,
    own_notes,
    run_notes,
    shared_caveats,
    summary,
)
from candor_registry.results import CandidateResult, Result

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _add(parent: Xml.Element, tag: str, text: str = "", **attributes: str) -> Xml.Element:
    # XML has no way to write most control characters.
    element = Xml.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
    element.text = printable(text) or None
    return element


def _case(
    suite: Xml.Element, name: str, outcome: str | None, message: str = "", text: str = ""
) -> Xml.Element:
    case = _add(suite, "testcase", name=name, classname=suite.attrib["name"], time="0")
    if outcome:
        # Some viewers show only the message, and some only the text.
        _add(case, outcome, f"{message}\n{text}".strip(), message=message)
    return case


def _figures(finding: JudgedScore) -> str:
    return (
        f"{finding.status}: score {number(finding.score)} ({number(finding.lower)} to "
        f"{number(finding.upper)}), on {finding.positive_patients:,} positive and "
        f"{finding.negative_patients:,} negative patients"
    )


def _tested(candidate: CandidateResult) -> Iterator[tuple[Scope, JudgedScore, str]]:
    """Yield each finding, then its subgroups that can block, each with the figures to log."""
    for name, finding in candidate.findings.items():
        parts = finding.by_subgroup
        lines = [_figures(finding), *(f"{key}: {_figures(each)}" for key, each in parts.items())]
        yield Scope(name), finding, "\n".join(lines)
        yield from ((Scope(name, key), r, _figures(r)) for key, r in parts.items() if r.gated)


def _add_cases(suite: Xml.Element, candidate: CandidateResult, *, run_passed: bool) -> None:
    # Under `--require any`, a blocked candidate does not fail the run.
    blocked = "skipped" if run_passed else "failure"
    advice = "\n".join([*candidate.next_steps, *own_notes(candidate)])
    reasons, others = split_reasons(candidate.findings, candidate.reasons)
    for scope, result, figures in _tested(candidate):
        name = str(scope)
        if result.blocks:
            case = _case(suite, name, blocked, reasons.get(scope, _figures(result)), advice)
        elif result.status == "supported":
            case = _case(suite, name, None)
        else:
            why = "Allowed by `none_failed`" if result.gated else "Not gated"
            why = "Waived" if result.waived and result.gated else why
            case = _case(suite, name, "skipped", f"{why}, and {_figures(result)}.")
        _add(case, "system-out", figures)
    if candidate.error:
        _case(suite, "evaluation", "error", candidate.error.message)
    elif candidate.verdict != "pass" and not blocking_scopes(candidate.findings):
        for name in ["gate"] if candidate.findings else candidate.blocking or ["gate"]:
            _case(suite, name, blocked, " ".join(candidate.reasons), advice)
    elif others:
        _case(suite, "gate", blocked, " ".join(others), advice)
    elif not candidate.findings:
        _case(suite, "gate", "skipped", " ".join(candidate.notes))


def _add_caveats(suite: Xml.Element, caveats: Sequence[Caveat]) -> None:
    for code in dict.fromkeys(caveat.code for caveat in caveats):
        text = " ".join(caveat.text for caveat in caveats if caveat.code == code)
        _case(suite, f"caveat {code}", "skipped", text)


def _count(element: Xml.Element) -> None:
    element.set("tests", str(len(element.findall(".//testcase"))))
    for attribute, tag in _COUNTS.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def junit_text(result: Result) -> str:
    root = Xml.Element("testsuites", name="candor-registry")
    taken: list[str] = []
    shared = shared_caveats(result)
    for candidate in result.candidates:
        # Viewers merge the cases of suites that share a name.
        name = candidate.label
        taken.append(name)
        name += f" ({taken.count(name)})" if taken.count(name) > 1 else ""
        suite = _add(root, "testsuite", name=name)
        _add_cases(suite, candidate, run_passed=result.verdict == "pass")
        _add_caveats(suite, own_caveats(candidate, shared))
    if shared:
        _add_caveats(_add(root, "testsuite", name="candor-registry caveats"), shared)
    is_red = root.findall(".//failure") or root.findall(".//error")
    if result.error or (result.verdict != "pass" and not is_red):
        message = result.error.message if result.error else summary(result)
        outcome = "error" if result.verdict == "error" else "failure"
        suite = _add(root, "testsuite", name="candor-registry")
        _case(suite, "verdict", outcome, message, "\n".join(run_notes(result)))
    if result.alarms:
        suite = _add(root, "testsuite", name="candor-registry alarms")
        for alarm in result.alarms:
            _case(suite, alarm, "skipped" if result.verdict == "pass" else "failure", alarm)
    for element in (root, *root):
        _count(element)
    Xml.indent(root)
    body = Xml.tostring(root, encoding="us-ascii", xml_declaration=False).decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
