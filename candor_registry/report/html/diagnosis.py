"""Render a diagnosis as one page that stands alone. It holds no image, no id and no link."""

import shlex

from candor_registry.diagnostics.interpretation import shortcut_sentence
from candor_registry.diagnostics.results import DiagnosisResult
from candor_registry.report import diagnosis_wording
from candor_registry.report.html.rendering import render
from candor_registry.report.policy_sentences import policy_sentences
from candor_registry.report.wording import own_caveats, own_notes, run_notes
from candor_registry.results import CandidateResult


def diagnosis_page(diagnosed: DiagnosisResult) -> str:
    """Return the page's text. It opens with the verdict, its date and its policy."""
    results = [each.result.with_all_caveats() for each in diagnosed.candidates]
    return render(
        "diagnosis.html",
        diagnosed=diagnosed,
        words=diagnosis_wording,
        gate_command=_gate_command(results),
        rules=policy_sentences(diagnosed.policy),
        caveats=list(map(own_caveats, results)),
        notes=list(map(own_notes, results)),
        run_notes=run_notes(diagnosed.summary),
        shortcut_sentence=shortcut_sentence,
    )


def _gate_command(results: list[CandidateResult]) -> str:
    """Return the command that gives today's verdict, with the version if the page is about one."""
    first, *others = results
    if others or not (first.model and first.version):
        return "candor-registry gate"
    return shlex.join(["candor-registry", "gate", f"models:/{first.model}/{first.version}"])
