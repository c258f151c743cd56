"""What `validate` prints, and its JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from candor_registry.data.dataset import Dataset
from candor_registry.errors import format_list
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy
from candor_registry.report.terminal.console import print_table, say
from candor_registry.report.terminal.policy import FINDING_HEADERS, data_line, finding_cells
from candor_registry.results import Coverage, json_document


def _too_few(policy: Policy, usable: Coverage) -> bool:
    return min(usable.positive_patients, usable.negative_patients) < policy.rule.min_patients


def validation_document(
    policy: Policy, coverage: Mapping[str, Coverage], dataset: Dataset
) -> dict[str, Any]:
    findings = {
        name: {
            **finding.model_dump(include={"positives", "negatives"}),
            "prevalence": finding.prevalence,
            **asdict(coverage[name]),
            "gated": finding.gated,
            "too_few": _too_few(policy, coverage[name]),
        }
        for name, finding in policy.findings.items()
    }
    return json_document(
        {
            "verdict": "valid",
            "data": {**policy.data.model_dump(), "left_out": dataset.checks["left_out"]},
            "skipped_rows": {
                setting.removeprefix("skip: "): rows.tolist()
                for setting, rows in dataset.left_out.items()
                if setting != "where"
            },
            "findings": findings,
            "checks": dataset.checks["results"],
            "notes": [*policy_notices(policy), *dataset.notes],
        }
    )


def print_validation(
    console: Console, policy: Policy, coverage: Mapping[str, Coverage], notes: Sequence[str]
) -> None:
    def row(name: str, usable: Coverage) -> list[str]:
        patients = usable.positive_patients, usable.negative_patients
        return [
            *finding_cells(name, policy.findings[name]),
            "{:,}/{:,}".format(*patients),
            f"{usable.sites}/{policy.data.sites}",
            "too few" if _too_few(policy, usable) else "enough",
        ]

    headers = (*FINDING_HEADERS, ">Patients +/-", ">Sites", "Cases")
    print_table(console, headers, (row(*item) for item in coverage.items()))
    say(console, "\n".join(["", *policy_notices(policy), *notes]), "dim")
    if blocking := [name for name in policy.gated if _too_few(policy, coverage[name])]:
        say(
            console,
            f"Gated with too few cases, so no encoder can pass: {format_list(blocking)}. "
            "Add cases, or set `gate: false` for them.",
            "yellow",
        )
    say(console, f"The data passes every check: {data_line(policy)}.", "bold green")
