"""What `validate` prints, and its JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from rich.console import Console

from candor_registry.data.accounting import Accounting, CellCounts
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.data_set_scale import scale_lines, scales_used
from candor_registry.errors import excerpt, format_list, pluralise
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.subgroups import DATA_SET, rule_for
from candor_registry.report.terminal.console import print_table, say
from candor_registry.report.terminal.policy import FINDING_HEADERS, data_line, finding_cells
from candor_registry.results import Coverage, json_document

_SHOWN_CELLS = 3
_SHOWN_LENGTH = 30

CoverageBySet = Mapping[str, Mapping[str, Coverage]]


def _accounting_document(accounting: Accounting) -> dict[str, Any]:
    unread = accounting.unread
    return {
        "rows": {
            "in_file": accounting.rows_in_file,
            "added_by_join": accounting.rows_added,
            "left_out": {why: len(rows) for why, rows in accounting.rows_left_out.items()},
            "merged": accounting.rows_merged,
            "scored": accounting.cases,
            "titles": unread.title_rows,
            "unused_in_joined_tables": unread.joined_rows,
        },
        "columns": [asdict(column) for column in accounting.columns],
        "unnamed_columns": unread.unnamed_columns,
        "files_left_out": unread.files,
        "labels": {
            name: {
                label: {
                    "rows": counts.rows,
                    "values": [{"value": cell, "rows": rows} for cell, rows in counts.cells],
                }
                for label, counts in finding.labels.items()
            }
            for name, finding in accounting.findings.items()
        },
    }


def _cells_text(counts: CellCounts) -> str:
    shown = counts.cells[:_SHOWN_CELLS]
    parts = [f"{excerpt(cell, _SHOWN_LENGTH) or 'empty'} ({rows:,})" for cell, rows in shown]
    if rest := counts.rows - sum(rows for _, rows in shown):
        parts.append(f"others ({rest:,})")
    return ", ".join(parts) or "-"


def _print_accounting(console: Console, accounting: Accounting) -> None:
    """Print which cells count as which label, and what became of the rows, columns and files."""
    rows = (
        [name, *map(_cells_text, finding.labels.values())]
        for name, finding in accounting.findings.items()
    )
    print_table(console, ("Finding", "Positive (rows)", "Negative (rows)", "Unknown (rows)"), rows)
    counts = {
        "added by joins": accounting.rows_added,
        "left out": sum(map(len, accounting.rows_left_out.values())),
        "merged into others": accounting.rows_merged,
        "scored": accounting.cases,
    }
    fates = ", ".join(f"{count:,} {fate}" for fate, count in counts.items() if count)
    lines = [f"The label file has {pluralise(accounting.rows_in_file, 'row')}: {fates}."]
    if titles := accounting.unread.title_rows:
        lines.append(f"Skipped above the header: {pluralise(titles, 'row')}.")
    if unused := [column.name for column in accounting.columns if not column.roles]:
        lines.append(f"Columns that are not used: {format_list(unused, 40)}.")
    for reason, files in accounting.unread.files.items():
        count, why = pluralise(len(files), "file"), reason.replace("_", " ")
        lines.append(f"{count} left out ({why}): {format_list(files, 3)}.")
    say(console, "\n".join(["", *lines, ""]))


def _too_few(policy: Policy, usable: Coverage) -> bool:
    rule, patients = policy.rule, min(usable.positive_patients, usable.negative_patients)
    return patients < rule.min_patients or rule.leaves_out_too_many(usable.share_left_out)


def sufficiency(policy: Policy, usable: Coverage) -> str:
    """Say whether a finding has enough patients for the gate to judge it."""
    if usable.sites and policy.rule.leaves_out_too_many(usable.share_left_out):
        return f"too few: {usable.share_left_out:.0%} of positives left out"
    return "too few" if _too_few(policy, usable) else "enough"


def _label_counts(dataset: Dataset, finding: str) -> tuple[int, int]:
    labels = dataset.labels[finding]
    return int((labels == 1).sum()), int((labels == 0).sum())


def _file_document(dataset: Dataset) -> dict[str, Any]:
    """Return what became of one label file. For several test sets, it holds only the totals."""
    return {
        "skipped_rows": {
            setting.removeprefix("skip: "): rows.tolist()
            for setting, rows in dataset.left_out.items()
            if setting != "where"
        },
        "accounting": _accounting_document(dataset.accounting),
        "scales": scales_used(dataset.files),
    }


def _set_document(
    policy: Policy, coverage: Mapping[str, Coverage], part: Dataset
) -> dict[str, Any]:
    findings = {
        name: {
            **dict(zip(("positives", "negatives"), _label_counts(part, name), strict=True)),
            **asdict(usable),
            "too_few": _too_few(policy, usable),
        }
        for name, usable in coverage.items()
    }
    return {"cases": len(part), "findings": findings, **_file_document(part)}


def validation_document(
    policy: Policy, coverage: Mapping[str, Coverage], dataset: Dataset, by_set: CoverageBySet
) -> dict[str, Any]:
    """Return the JSON of `validate`."""
    sets = {n: _set_document(policy, by_set[n], part) for n, part in dataset.test_sets.items()}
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
            "findings": findings,
            **_file_document(dataset),
            **({"test_sets": sets} if sets else {}),
            "checks": dataset.checks["results"],
            "notes": [*policy_notices(policy), *dataset.notes],
        }
    )


def _print_set(
    console: Console, policy: Policy, coverage: Mapping[str, Coverage], part: Dataset
) -> None:
    def row(name: str) -> list[str]:
        if (usable := coverage.get(name)) is None:
            return [name, "-", "-", "-", "not labelled"]
        return [
            name,
            f"{_label_counts(part, name)[0]:,}",
            f"{usable.positive_patients:,}/{usable.negative_patients:,}",
            f"{usable.sites}/{len(part.site_names)}",
            sufficiency(policy, usable),
        ]

    _print_accounting(console, part.accounting)
    headers = ("Finding", ">Positives", ">Patients +/-", ">Sites", "Cases")
    print_table(console, headers, map(row, policy.findings))
    say(console, "\n".join(["", *scale_lines(part.files), ""]))


def shortages(
    policy: Policy, coverage: Mapping[str, Coverage], by_set: CoverageBySet
) -> Iterator[str]:
    """Yield a warning for the gated findings that a test set, or all the data, has too few for."""
    must_pass = rule_for(DATA_SET, policy.rule.subgroups) == "all_supported"
    effect = "no encoder can pass" if must_pass else "that set cannot block an encoder on them"
    for name, in_set in by_set.items():
        if few := [f for f in policy.gated if f not in in_set or _too_few(policy, in_set[f])]:
            yield f"Gated with too few cases in {name}, so {effect}: {format_list(few)}."
    if blocking := [name for name in policy.gated if _too_few(policy, coverage[name])]:
        yield (
            f"Gated with too few cases, so no encoder can pass: {format_list(blocking)}. "
            "Add cases, or set `gate: false` for them."
        )


def print_validation(
    console: Console,
    policy: Policy,
    coverage: Mapping[str, Coverage],
    dataset: Dataset,
    by_set: CoverageBySet,
) -> None:
    """Print what became of each label file, and then what each finding can use."""

    def row(name: str, usable: Coverage) -> list[str]:
        patients = usable.positive_patients, usable.negative_patients
        return [
            *finding_cells(name, policy.findings[name]),
            "{:,}/{:,}".format(*patients),
            f"{usable.sites}/{policy.data.sites}",
            sufficiency(policy, usable),
        ]

    for name, part in dataset.test_sets.items():
        say(console, f"Test set {name}", "bold")
        _print_set(console, policy, by_set[name], part)
    if dataset.test_sets:
        say(console, "All test sets together", "bold")
    else:
        _print_accounting(console, dataset.accounting)
    headers = (*FINDING_HEADERS, ">Patients +/-", ">Sites", "Cases")
    print_table(console, headers, (row(*item) for item in coverage.items()))
    say(console, "\n".join(["", *policy_notices(policy), *dataset.notes]), "dim")
    for line in () if dataset.test_sets else scale_lines(dataset.files):
        say(console, line)
    for name, attribute in dataset.subgroups.items():
        sizes = [f"{value} ({size:,})" for value, size in attribute.sizes.items()]
        say(console, f"Cases by {name}: {format_list(sizes, 20)}.")
    for warning in shortages(policy, coverage, by_set):
        say(console, warning, "yellow")
    what = "The labels pass" if dataset.case_images is None else "The data passes"
    say(console, f"{what} every check: {data_line(policy)}.", "bold green")
