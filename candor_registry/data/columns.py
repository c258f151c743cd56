"""Which columns hold the paths, patients, sites and findings."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass

from candor_registry.data.images import IMAGE_SUFFIXES
from candor_registry.data.labels import looks_binary
from candor_registry.data.settings import NO_PATIENT, DataSettings, FindingSource
from candor_registry.data.table import Table, folded
from candor_registry.errors import DataError, bulleted, did_you_mean, some

logger = logging.getLogger(__name__)

_PERSON = "patient|pat|pt|subject|subj|participant|person|case|animal"
_ID = "id|uid|uuid|identifier|no|nr|num|number|code|key|hash"
_PATIENT_HEADER = re.compile(
    rf"patients?|subjects?|participant|person|pid|mrn|medicalrecordnumber|patientname"
    rf"|({_PERSON})({_ID})|({_ID})({_PERSON})|.*(patient|subject)({_ID}).*|.*mrn"
)
_SITE_HEADER = re.compile(
    r"(site|hospital|cent(er|re)|institution|clinic|scanner|manufacturer|device|view|projection)"
    r"(id|name|code|position)?|appa|frontallateral"
)


@dataclass(frozen=True)
class Columns:
    path: str | None
    patient: str | None
    site: tuple[str, ...]
    findings: dict[str, str]


def _letters(header: str) -> str:
    return re.sub(r"[\W_]+", "", folded(header))


class _Finder:
    """Collects every problem, so that one run reports them all."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.problems: list[str] = []

    def named(self, name: str, role: str) -> str:
        matches = self.table.matching(name)
        if len(matches) > 1:
            self.problems.append(f"{len(matches)} columns are called {name!r}. Rename all but one.")
        elif not matches:
            hint = did_you_mean(name, self.table.columns)
            self.problems.append(
                f"There is no column {name!r} for {role}."
                + (hint or f" The columns are: {some(self.table.columns, 30)}.")
            )
        return matches[0] if matches else name

    def path(self) -> str | None:
        candidates = []
        for column, cells in self.table.cells.items():
            is_path = cells.head(1000).str.lower().str.endswith(IMAGE_SUFFIXES)
            if is_path.mean() > 0.5 and "mask" not in folded(str(column)):
                candidates.append(str(column))
        if len(candidates) == 1:
            return self.named(candidates[0], "the images")
        found = (
            f"Several columns hold image paths ({some(candidates)})"
            if candidates
            else "No column holds image paths"
        )
        self.problems.append(f"{found}. Name the right one with --path or data.path.")
        return None

    def patient(self, name: str | None) -> str | None:
        if name is not None:
            return None if folded(name) == NO_PATIENT else self.named(name, "the patient")
        for column in self.table.columns:
            if _PATIENT_HEADER.fullmatch(_letters(column)):
                self.problems.append(
                    f"Column {column!r} looks like a patient id, and leaving patients out lets "
                    "useless encoders pass. Name it with --patient or data.patient, "
                    f"or set that to `{NO_PATIENT}`."
                )
        return None

    def no_findings(self) -> None:
        possible = [str(name) for name, cells in self.table.cells.items() if looks_binary(cells)]
        self.problems.append(
            "No finding is named. Add --finding NAME or a `findings` list. "
            + (
                f"These columns could be findings: {some(possible, 50)}."
                if possible
                else "No column holds just 1 and 0, so give each finding a `column` and `values`."
            )
        )


def find_columns(
    table: Table,
    settings: DataSettings,
    findings: Mapping[str, FindingSource],
    *,
    needs_images: bool,
) -> Columns:
    finder = _Finder(table)
    path = None
    if settings.path:
        path = finder.named(settings.path, "the images")
    elif needs_images:
        path = finder.path()
    columns = Columns(
        path=path,
        patient=finder.patient(settings.patient),
        site=tuple(finder.named(name, "the site") for name in settings.site),
        findings={
            name: finder.named(source.column or name, f"finding {name}")
            for name, source in findings.items()
        },
    )
    if not findings:
        finder.no_findings()
    if finder.problems:
        raise DataError(bulleted(f"{table.file} cannot be used:", finder.problems))
    _warn_of_unused_sites(table, columns)
    return columns


def _warn_of_unused_sites(table: Table, columns: Columns) -> None:
    used = {*columns.site, *columns.findings.values()}
    for name, cells in table.cells.items():
        if name not in used and _SITE_HEADER.fullmatch(_letters(str(name))) and cells.nunique() > 1:
            logger.warning(
                "Column %r looks like a site or view but is not used, so an encoder can pass by "
                "telling its values apart. Add it with --site or data.site.",
                name,
            )


def looks_like_patient(header: str) -> bool:
    return _PATIENT_HEADER.fullmatch(_letters(header)) is not None
