"""A diagnosis as one page that stands alone. It holds no image and no id."""

from candor_registry.diagnostics.result import Diagnosed
from candor_registry.report.diagnosis_terminal import trend_lines
from candor_registry.report.html import render


def diagnosis_page(diagnosed: Diagnosed) -> str:
    trends = list(trend_lines(diagnosed.across_candidates))
    return render("diagnosis.html", diagnosed=diagnosed, trends=trends)
