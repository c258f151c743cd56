"""Join several test sets into one `Dataset`, in which no site and no patient crosses a set."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.accounting import Accounting
from candor_registry.data.dataset import Dataset
from candor_registry.data.fingerprint import digest_subgroups, fingerprint_cases
from candor_registry.data.labels.values import token
from candor_registry.data.set_decoding import shared_decoding
from candor_registry.data.settings import DataSettings
from candor_registry.data.subgroups import NO_VALUE, Attribute
from candor_registry.data.tables.table import Table
from candor_registry.data.tables.unread import Unread
from candor_registry.errors import DataError, format_list
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice

Parts = Mapping[str, Dataset]

_DATA_SET = "data_set"


class CombinedSettings(DataSettings):
    """What several test sets share, which is their decoding, and a summary of each one's rest."""

    summary: dict[str, str]

    def described(self) -> dict[str, str]:
        return dict(self.summary)


@dataclass(frozen=True, eq=False)
class CombinedDataset(Dataset):
    """The cases of several test sets, one set after another.

    What belongs to one label file is empty here, and is in each of ``test_sets``: the ``table``,
    its rows, the ``accounting`` of its columns, and the folder of its images.
    """

    @property
    def unit(self) -> str:
        return "case" if any(part.unit == "case" for part in self.test_sets.values()) else "image"

    @cached_property
    def row_names(self) -> NDArray[Any]:
        sets = self.test_sets.items()
        return np.array([f"{row} of {name}" for name, part in sets for row in part.rows], object)

    def locate(self, case: int) -> tuple[str, int]:
        """Return the name of a case's test set, and its place in that set."""
        for name, part in self.test_sets.items():
            if case < len(part):
                return name, case
            case -= len(part)
        raise IndexError(case)

    def name_image(self, case: int) -> str:
        name, place = self.locate(case)
        return f"{self.test_sets[name].name_image(place)} of test set {name}"


def combine(parts: Parts, findings: Sequence[str], notes: Sequence[Notice] = ()) -> Dataset:
    """Join the test sets. A set's cases are unknown for each of the ``findings`` that it lacks.

    The fingerprint depends on neither the sets' names nor their order.
    """
    sets = list(parts.values())
    patients = _apart([part.patients for part in sets])
    sites = _apart([part.sites for part in sets])
    labels = {name: np.concatenate([_labels(part, name) for part in sets]) for name in findings}
    of_case = [name for name, part in parts.items() for _ in range(len(part))]
    subgroups = {_DATA_SET: Attribute.of(of_case), **_attributes(parts)}
    fingerprint, label_digests = None, dict.fromkeys(labels, "")
    if digests := _chained([part.case_digests for part in sets]):
        fingerprint, label_digests = fingerprint_cases(digests, patients, sites, labels)
        subgroups = {
            name: replace(each, digest=digest_subgroups(digests, each.values))
            for name, each in subgroups.items()
        }
    file, no_rows = Path(format_list(list(parts), 8).replace("/", "-")), np.empty(0, np.intp)
    summary = {
        f"{name}.{key}": value
        for name, part in parts.items()
        for key, value in part.settings.described().items()
    }
    return CombinedDataset(
        file=file,
        settings=CombinedSettings(summary=summary, **(shared_decoding(parts) or {})),
        rows=np.concatenate([part.rows for part in sets]),
        file_rows=no_rows,
        case_files=_chained([part.case_files for part in sets]),
        case_ids=_apart_ids(of_case, [part.case_ids for part in sets]),
        image_folder=Path(),
        bad_images=tuple(image for part in sets for image in part.bad_images),
        patients=patients,
        patient_ids=_apart_ids(of_case, [part.patient_ids for part in sets]),
        sites=sites,
        site_names=[
            f"{name}: {site}" if site else name
            for name, part in parts.items()
            for site in part.site_names
        ],
        labels=labels,
        fingerprint=fingerprint,
        label_digests=label_digests,
        checks=_checks(parts),
        left_out={},
        accounting=_total([part.accounting for part in sets]),
        notes=[*_own_notes(parts), *_on_differences(parts, findings, list(subgroups)[1:]), *notes],
        table=Table(file, sets[0].table.cells.iloc[:0, :0], no_rows),
        case_of_row=no_rows,
        repeats_image=np.empty(0, bool),
        case_digests=digests,
        subgroups=subgroups,
        test_sets=dict(parts),
    )


def _apart(codes: Sequence[Integers]) -> Integers:
    """Join each set's codes, and shift them so that no two sets share one."""
    starts = np.cumsum([0, *(int(each.max()) + 1 for each in codes[:-1])])
    return np.concatenate([each + start for each, start in zip(codes, starts, strict=True)])


def _apart_ids(of_case: Sequence[str], ids: Sequence[list[str] | None]) -> list[str] | None:
    """Join the sets' ids, each after its set's name, or return None unless every set has them."""
    joined = _chained(ids)
    return joined and [f"{name}\n{each}" for name, each in zip(of_case, joined, strict=True)]


def _chained(lists: Sequence[list[Any] | None]) -> list[Any] | None:
    """Join the sets' lists, or return None unless every set has one."""
    return list(chain(*filter(None, lists))) if all(lists) else None


def _labels(part: Dataset, finding: str) -> Floats:
    return part.labels[finding] if finding in part.labels else np.full(len(part), np.nan)


def _own_name(part: Dataset, attribute: str) -> str | None:
    return next((n for n in part.subgroups if n.casefold() == attribute.casefold()), None)


def _attributes(parts: Parts) -> dict[str, Attribute]:
    """Join the attributes that have one name. A set that lacks one has no value for it."""
    spellings: dict[str, str] = {}
    for set_name in sorted(parts):
        for name in parts[set_name].subgroups:
            spellings.setdefault(name.casefold(), name)
    return {name: _attribute(parts, name) for name in spellings.values()}


def _attribute(parts: Parts, name: str) -> Attribute:
    values, bins = list[str](), dict[str, tuple[float, ...]]()
    for set_name, part in parts.items():
        if own := _own_name(part, name):
            bins[set_name] = part.settings.subgroups[own].bins
        values += part.subgroups[own].values if own else [NO_VALUE] * len(part)
    if len(set(bins.values())) > 1:
        raise DataError(
            f"The test sets {format_list(list(bins))} have different `bins` for {name}, so their "
            "subgroups cannot be joined. Give them the same bins, or the attribute two names."
        )
    spelling = {token(value): value for value in sorted(set(values), reverse=True)}
    spelt = {value: spelling[token(value)] for value in set(values)}
    order = sorted(spelt.keys() - {NO_VALUE}, key=_lower_edge) if any(bins.values()) else []
    return Attribute.of([spelt[value] for value in values], order)


def _lower_edge(bin_name: str) -> float:
    return -np.inf if bin_name.startswith("under") else float(bin_name.split()[0])


def _checks(parts: Parts) -> dict[str, Any]:
    results, left_out = [], Counter[str]()
    for name, part in parts.items():
        results += [{**c, "check": f"{name}: {c['check']}"} for c in part.checks["results"]]
        left_out.update(part.checks["left_out"])
    return {**next(iter(parts.values())).checks, "results": results, "left_out": dict(left_out)}


def _total(accounts: Sequence[Accounting]) -> Accounting:
    left_out = {
        setting: np.concatenate(
            [each.rows_left_out[setting] for each in accounts if setting in each.rows_left_out]
        )
        for account in accounts
        for setting in account.rows_left_out
    }
    return Accounting(
        rows_in_file=sum(each.rows_in_file for each in accounts),
        rows_added=sum(each.rows_added for each in accounts),
        rows_left_out=left_out,
        rows_merged=sum(each.rows_merged for each in accounts),
        cases=sum(each.cases for each in accounts),
        columns=[],
        findings={},
        unread=Unread(),
    )


def _own_notes(parts: Parts) -> Iterator[Notice]:
    for name, part in parts.items():
        for note in part.notes:
            text = f"Test set {name}: {note.message}"
            yield Notice(note.code, text, note.subject, **note.values, test_set=name)


def _on_differences(
    parts: Parts, findings: Sequence[str], attributes: Sequence[str]
) -> Iterator[Notice]:
    """Yield a notice for whatever one set lacks."""
    any_patients = any(part.patient_ids for part in parts.values())
    for name, part in parts.items():
        if lacking := [finding for finding in findings if finding not in part.labels]:
            text = (
                f"Test set {name} does not label {format_list(lacking, 30)}, so its images count "
                "as unknown there. If it does, say where under its `findings`."
            )
            yield Notice("set_lacks", text, name, findings=lacking, test_set=name)
        if lacking := [each for each in attributes if not _own_name(part, each)]:
            text = (
                f"Test set {name} has no `subgroups` by {format_list(lacking)}, so its cases are "
                f"in the subgroup {NO_VALUE}."
            )
            yield Notice("set_lacks", text, name, attributes=lacking, test_set=name)
        if any_patients and not part.patient_ids:
            text = f"Test set {name} has no patient column, so each case counts as a patient."
            yield Notice("no_patients", text, name, test_set=name)
