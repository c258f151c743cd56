"""An evaluation or a gate check as one page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from candor_registry.gate.policy import Policy
from candor_registry.report import scales
from candor_registry.report.html import render
from candor_registry.report.terminal import _left_out, _name, _promotion, _summary
from candor_registry.result import Result

if TYPE_CHECKING:
    from candor_registry.data.dataset import Dataset
    from candor_registry.report.evidence import Evidence


@dataclass(frozen=True)
class DataParts:
    """What only a command that read the data can show."""

    dataset: "Dataset"
    evidence: Sequence["Evidence | None"]
    """For each candidate."""
    config: str
    software: str
    pictures: Mapping[int, str | None] = field(default_factory=dict)
    """Data URIs by image. Empty unless they were asked for."""


def report_page(
    result: Result, policy: Policy | None = None, data: DataParts | None = None
) -> str:
    findings = [each for candidate in result.candidates for each in candidate.findings.values()]
    context: dict[str, Any] = {
        "result": result,
        "policy": policy,
        "data": data,
        "summary": _summary(result) if result.candidates else "",
        "promotion": result.promotion and _promotion(result.promotion),
        "names": [_name(candidate) for candidate in result.candidates],
        "notes": [*_left_out(result), *result.notes],
        "axis": scales.Axis.over(findings),
        "shade": scales.shade,
        "written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    }
    return render("report.html", **context)


def no_verdict_page(message: str) -> str:
    return render("no_verdict.html", message=message)
