"""A comparison as one page."""

from candor_registry.comparison.differences import LEGEND
from candor_registry.comparison.ranking import Comparison
from candor_registry.report.html.rendering import render


def comparison_page(comparison: Comparison) -> str:
    return render("comparison.html", comparison=comparison, legend=LEGEND)
