"""What `validate` prints."""

from collections.abc import Mapping

from rich.console import Console

from candor_registry.gate.policy import Policy
from candor_registry.gate.reasons import policy_notes
from candor_registry.report.console import print_table, say
from candor_registry.report.policy import FINDING_HEADERS, data_line, finding_cells
from candor_registry.result import Coverage


def print_validation(console: Console, policy: Policy, coverage: Mapping[str, Coverage]) -> None:
    def row(name: str, usable: Coverage) -> list[str]:
        patients = usable.positive_patients, usable.negative_patients
        return [
            *finding_cells(name, policy.findings[name]),
            "{:,}/{:,}".format(*patients),
            f"{usable.sites}/{policy.data.sites}",
            "too few" if min(patients) < policy.rule.min_patients else "enough",
        ]

    headers = (*FINDING_HEADERS, ">Patients +/-", ">Sites", "Cases")
    print_table(console, headers, (row(*item) for item in coverage.items()))
    say(console, "\n".join(["", *policy_notes(policy)]), "dim")
    say(console, f"The data passes every check: {data_line(policy)}.", "bold green")
