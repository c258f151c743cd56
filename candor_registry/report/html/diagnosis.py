"""A diagnosis as one page that stands alone. It holds no image and no id."""

from candor_registry.diagnostics.results import DiagnosisResult
from candor_registry.report.html.rendering import render
from candor_registry.report.terminal.diagnosis import trend_lines


def diagnosis_page(diagnosed: DiagnosisResult) -> str:
    trends = list(trend_lines(diagnosed.across_candidates))
    return render("diagnosis.html", diagnosed=diagnosed, trends=trends)
