"""The dossier as one page that prints."""

from datetime import UTC, datetime

from candor_registry.gate.history import wording as history_wording
from candor_registry.gate.scoped_reasons import grouped_reasons
from candor_registry.report import wording
from candor_registry.report.dossier import Dossier
from candor_registry.report.html.rendering import render
from candor_registry.report.policy_sentences import policy_sentences


def dossier_page(dossier: Dossier) -> str:
    """Render the dossier as a page that stands alone."""
    candidate = dossier.candidate
    return render(
        "dossier.html",
        dossier=dossier,
        candidate=candidate,
        reasons=grouped_reasons(candidate.findings, candidate.reasons),
        policy=dossier.decision.policy,
        record=dossier.decision.record,
        context=dossier.context,
        caveats=wording.own_caveats(candidate.with_all_caveats(), ()),
        notes=[note for note in wording.own_notes(candidate) if note.code != "waived"],
        policy_sentences=policy_sentences,
        history_wording=history_wording,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )
