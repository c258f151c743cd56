"""A comparison as one page."""

from datetime import UTC, datetime

from candor_registry.comparison.ranking import Comparison
from candor_registry.report import choice_wording
from candor_registry.report.html.rendering import render


def comparison_page(comparison: Comparison) -> str:
    """Render a comparison as a page that opens with which encoder to choose."""
    return render(
        "comparison.html",
        comparison=comparison,
        words=choice_wording,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )
