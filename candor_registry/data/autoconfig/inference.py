"""Look at a label file and propose its settings, for `init` to write and the user to check."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from candor_registry._utils.progress import no_progress
from candor_registry.data.accounting import account_for
from candor_registry.data.autoconfig.layouts import Layout, recognise
from candor_registry.data.images.data_set_scale import propose_scale
from candor_registry.data.images.image_files import inspect_images
from candor_registry.data.labels import headers
from candor_registry.data.labels.columns import Columns, path_columns
from candor_registry.data.labels.discovery import discover_findings
from candor_registry.data.labels.parsing import FindingLabels, Meaning, read_findings
from candor_registry.data.labels.patients import paths_name_patients, repeated_ids
from candor_registry.data.labels.problems import SEPARATORS, missing_marks, unreadable_cells
from candor_registry.data.labels.values import UNCERTAIN, token
from candor_registry.data.settings import NONE, DataSettings, FindingSource, IdSource, Join
from candor_registry.data.sources.listing import PATIENT_HEADER
from candor_registry.data.sources.local import FileIndex, as_written
from candor_registry.data.tables.row_selection import filtered, joined
from candor_registry.data.tables.table import Table, read_table
from candor_registry.errors import DataError, format_list, quote

_SAMPLE = 40
_MAX_SITES = 200
_MAX_PROBLEMS = 10


@dataclass
class InferredConfig:
    """The config that is proposed for a label file."""

    rows: int
    layout: str | None
    data: dict[str, Any]  # the config's `data` section
    findings: dict[str, FindingSource] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what the user must check or settle


def infer_config(
    labels: Path, images: Path | None = None, sheet: str | None = None
) -> InferredConfig:
    table = read_table(labels, sheet)
    layout = recognise(table)
    given = {"labels": labels, "sheet": sheet, "images": images}
    config = InferredConfig(
        len(table), layout.name if layout else None, {k: v for k, v in given.items() if v}
    )
    if labels.is_dir() and (tables := sorted(each.name for each in labels.glob("*.csv*"))):
        config.doubts.append(
            f"The folders' names are taken as the labels. If those are in {format_list(tables)}, "
            "give that file to `init`."
        )
    inferrer = _Inferrer(table, config)
    if layout:
        inferrer.apply(layout)
    inferrer.find_images()
    inferrer.find_scale()
    inferrer.find_merge()
    inferrer.find_patient()
    inferrer.find_sites()
    inferrer.find_separator()
    inferrer.find_findings()
    inferrer.report_the_rest()
    return config


class _Inferrer:
    def __init__(self, table: Table, config: InferredConfig) -> None:
        self.table, self.config, self.data = table, config, config.data
        self.warn = config.doubts.append

    @property
    def folder(self) -> Path:
        if self.table.path_column:
            return self.table.folder
        return Path(self.data.get("images", self.table.folder))

    @property
    def settings(self) -> DataSettings:
        return DataSettings.model_validate(self.data)

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(self.folder)

    def columns_for(self, role: Any) -> list[str]:
        return [name for name in self.usable_columns() if headers.reads_as(role, name)]

    def usable_columns(self) -> list[str]:
        return [name for name in self.table.columns if len(self.table.matching(name)) == 1]

    def sample(self, column: str) -> list[str]:
        cells = self.table.cells[column]
        return [cell for cell in cells.iloc[:: max(1, len(cells) // _SAMPLE)].unique() if cell]

    def apply(self, layout: Layout) -> None:
        if layout.companion:
            pattern, key = layout.companion
            files = sorted(self.table.folder.glob(pattern))
            if files and not self.table.matching(layout.settings["path"]):
                self.data["join"] = {"table": files[0], "on": key}
                self.table = joined(self.table, Join(table=files[0], on=key), skip_unmatched=False)
            elif not self.table.matching(layout.settings["path"]):
                raise DataError(
                    f"{self.table.file} has the layout of {layout.name}, which lists its images "
                    f"in a second table. Put that table ({pattern}) beside it."
                )
        self.data.update(layout.settings)
        where = {}
        for name, values in self.data.pop("where", {}).items():
            for column in self.table.matching(name)[:1]:
                present = set(map(token, self.table.cells[self.table.column(column, "it")]))
                where[column] = [value for value in values if token(value) in present]
        if where := {column: values for column, values in where.items() if values}:
            self.data["where"] = where
            self.table = filtered(self.table, DataSettings(where=where))

    def leads_to_files(self, column: str) -> bool:
        names = self.sample(column)
        return sum(bool(self.index.matches(name)) for name in names) > len(names) / 2

    def find_images(self) -> None:
        columns = self.table.matching(self.data.pop("path", "")) or path_columns(self.table)
        if not columns:  # ids in place of paths; a column of few values could be labels
            columns = [
                name
                for name in self.usable_columns()
                if self.table.cells[name].nunique() > min(20, len(self.table) / 2)
                and self.leads_to_files(name)
            ]
        if len(columns) != 1:
            self.warn(
                f"Several columns name images: {format_list(columns)}. "
                "Set data.path to the right one."
                if columns
                else f"No column names images under {self.folder.resolve()}. "
                "Set data.path and data.images, unless you only score .npy embeddings."
            )
            return
        self.data["path"] = path = self.table.column(columns[0], "the images")
        if self.table.path_column:
            return
        names, above = self.sample(path), self.folder.resolve().parents
        for folder in [self.folder] if "images" in self.data else [self.folder, *above[:2]]:
            if sum(Path(as_written(name, folder)).is_file() for name in names) > len(names) / 2:
                if folder != self.folder:
                    self.data["images"] = folder
                return
        if not self.leads_to_files(path):
            folder = self.folder.resolve()
            self.warn(f"The images are not under {folder}. Set data.images to their folder.")

    def find_scale(self) -> None:
        names = self.table.cells[self.data["path"]].tolist() if "path" in self.data else []
        for key, value in propose_scale(names, self.folder).items():
            self.data[key] = value
            self.warn(f"The images need a scale, so data.{key} is proposed from their values.")

    def find_merge(self) -> None:
        if "path" not in self.data or self.table.cells[self.data["path"]].is_unique:
            return
        if readers := self.columns_for(headers.READER):
            self.data.update(merge="majority", reader=readers[0])
        elif self.columns_for(headers.BOX):
            self.data["merge"] = "any"
        else:
            self.warn("Some images have several rows. Remove them, or set data.merge.")

    def find_patient(self) -> None:
        if "patient" in self.data:
            return
        path = self.data.get("path")
        filled = [name for name in self.columns_for(headers.PATIENT) if self.sample(name)]
        # A column that ties no two images together says less than one that does.
        images = self.distinct_count(path) if path else len(self.table)
        is_tying = any(self.distinct_count(name) < images for name in filled)
        in_paths = not filled and path and paths_name_patients(self.table, path)
        in_headers = not filled and path and not in_paths and self.headers_name_patients(path)
        shared = [] if is_tying or in_paths or in_headers else self.shared_ids(path)
        if whole := [str(each.column) for each in shared if not each.pattern]:
            filled = whole
            self.warn(f"Images share the ids in {format_list(whole)}, so those stand for patients.")
        if filled:
            # An id that joins too many images costs power; one that joins too few leaks.
            self.data["patient"] = min(filled, key=self.distinct_count)
            if len(filled) > 1:
                self.warn(f"{format_list(filled)} all look like patient ids. Check which.")
            if (self.table.cells[self.data["patient"]] == "").any():
                self.warn(
                    "Some rows name no patient. Fill them in, or set `skip: no_patient` under data."
                )
        elif in_paths:
            self.data["patient"] = {"column": path, "pattern": headers.PATIENT_IN_PATH}
        elif in_headers:
            self.data["patient"] = {"dicom": PATIENT_HEADER}
        elif shared:
            self.data["patient"] = shared[0].model_dump(exclude_none=True)
            self.warn("Images share a part of their name, so that part stands for the patient.")
        else:
            self.data["patient"] = NONE
            self.warn(
                "No patient id was found. If a patient can have several images, set data.patient: "
                "without it, useless encoders pass."
            )

    def shared_ids(self, path: str | None) -> list[IdSource]:
        found = discover_findings(self.table, self.settings)
        taken = {self.data.get("reader"), *(each.column or name for name, each in found.items())}
        return repeated_ids(self.table, path, taken)

    def distinct_count(self, column: str) -> float:
        """Count a column's values. A single one names nobody, so it counts as infinity."""
        count = len(set(self.table.cells[column]) - {""})
        return count if count > 1 else float("inf")

    def headers_name_patients(self, path: str) -> bool:
        with suppress(DataError):
            files = inspect_images(
                self.sample(path), self.folder, no_progress, decode=False, headers=[PATIENT_HEADER]
            )
            return len({file.headers[PATIENT_HEADER] for file in files if file.headers} - {""}) > 1
        return False

    def find_sites(self) -> None:
        for name in self.columns_for(headers.SITE):
            if self.distinct_count(name) > _MAX_SITES:
                continue
            if (self.table.cells[name] == "").any():
                self.warn(
                    f"Column {quote(name)} looks like a site, but has empty cells. "
                    "To use it, add it to data.site and set `skip: no_site`."
                )
            else:
                self.data.setdefault("site", []).append(name)

    def read(self, findings: dict[str, FindingSource]) -> dict[str, FindingLabels]:
        columns = {name: self.table.column(f.column or name, name) for name, f in findings.items()}
        return read_findings(self.table.cells, columns, findings, self.settings)

    def find_separator(self) -> None:
        """Propose a separator if cells that mention a class are made of known ones, or numbers."""
        for name in self.columns_for(headers.CLASS):
            cells = {token(cell) for cell in self.table.cells[name].unique()}
            if any("|" in cell for cell in cells):
                return
            for mark in SEPARATORS:
                lists = [cell.split(mark) for cell in cells if mark in cell]
                parts = {part.strip() for each in lists for part in each}
                are_known = parts <= cells and mark in ";,"
                are_fractions = mark == "," and all(len(each) == 2 for each in lists)  # 0,5
                is_numbers = mark in ";, " and not are_fractions and all(map(str.isdecimal, parts))
                if parts and (are_known or is_numbers):
                    self.data["separator"] = mark
                    self.warn(f"Cells of {quote(name)} are read as lists, parted by {mark!r}.")
                    return

    def find_findings(self) -> None:
        self.config.findings = findings = discover_findings(self.table, self.settings)
        if not findings:
            self.warn(
                "No finding was found. Add them under `findings`, with `column` and `values`."
            )
        read = self.read(findings).values()
        if self.table.path_column and any(each.count(Meaning.PARTIAL) for each in read):
            self.data["separator"] = "|"  # a folder is one class, whatever words it shares
        if marks := {token(mark): mark for each in read for mark in missing_marks(each)}:
            self.data["unknown"] = list(marks.values())
            shown = format_list(list(map(quote, marks.values())))
            self.warn(
                f"Labels of {shown} are read as unknown. If that is wrong, edit data.unknown."
            )
        columns = {each.column for each in read}
        if any(token(cell) == UNCERTAIN for column in columns for cell in column.cells):
            self.data["uncertain"] = "ignore"
        if any(each.count(Meaning.BLANK) for each in read):
            self.data["blank"] = "ignore"
            self.warn(
                "Some labels are empty, and are read as unknown. "
                "If empty means absent, set data.blank to `negative`."
            )

    def report_the_rest(self) -> None:
        """Add what `validate` would say about the cells, and about what is left out."""
        settings, table, read = self.settings, self.table, self.read(self.config.findings)
        problems = [
            text for name, each in read.items() for text in unreadable_cells(table, name, each)
        ]
        self.config.doubts += problems[:_MAX_PROBLEMS]
        findings = {name: each.column.name for name, each in read.items()}
        patient = settings.patient_source
        if patient and patient.column:  # a layout spells it in its own way
            patient = patient.model_copy(
                update={"column": table.column(patient.column, "patients")}
            )
        columns = Columns(settings.path, patient, settings.site, settings.reader_column, findings)
        # The rows are not merged here, so no count of cases is reported.
        accounting = account_for(
            table, columns, settings, read, {}, cases=len(table), from_all=True
        )
        self.config.doubts += accounting.notices()
